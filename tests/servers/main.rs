//! The real program against real servers. `./dev test` starts them; without them these fail.

mod alerting;
mod api;
mod browser;
mod certificates;
mod commands;
mod console;
mod debezium_formats;
mod demotion;
mod direct;
mod drills;
mod evidence;
mod fence;
mod hotels_api;
mod own_redis;
mod own_schema;
mod own_servers;
mod prometheus;
mod reader;
mod search;
mod write_script;
