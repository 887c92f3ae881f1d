//! Each function inflicts one fault on a healthy pipeline, checks what must be seen, and ends it.

pub mod capture;
pub mod database;
pub mod failover;
pub mod feed;
pub mod instances;
pub mod kafka;
pub mod memory;
pub mod one_hotel;
pub mod overload;
pub mod quiet;
pub mod races;
pub mod redis;
pub mod rows;
