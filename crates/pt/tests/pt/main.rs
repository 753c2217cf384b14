//! Tests of the Intel PT decoder, one topic a module.

mod arriving;
mod code;
mod corpus;
mod damage;
mod deferred;
mod errata;
mod events;
mod generated;
mod guests;
mod last_ip;
mod overflow;
mod packets;
mod returns;
mod support;
mod sync;
mod time;
