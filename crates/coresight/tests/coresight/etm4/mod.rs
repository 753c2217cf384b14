//! ETMv4 and ETE.

mod damage;
mod exceptions;
mod flow;
mod lister;
mod machine;
mod packets;
mod properties;
mod speculation;
