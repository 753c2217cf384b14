//! Tests of the vocabulary and the engine, one subject a module.

mod carry;
mod dwt;
mod engine;
mod image;
