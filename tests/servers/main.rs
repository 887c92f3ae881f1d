//! The real program against real servers. `./dev test` starts them; without them these fail.

mod alerting;
mod api;
mod browser;
mod commands;
mod console;
mod drills;
mod evidence;
mod fence;
mod prometheus;
mod write_script;
