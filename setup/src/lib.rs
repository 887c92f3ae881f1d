//! Gets a user from their own database to a running cache: `init` drafts the files, and `doctor`
//! checks the set-up.
//!
//! Internal to lastroom: this API may change in any release.

mod advice;
pub mod doctor;
mod guess;
pub mod init;
