//! ETMv3, PTM, ITM and STM.

mod data;
mod etm3;
mod itm;
mod lister;
mod machine;
mod properties;
mod ptm;
mod script;
mod stm;
