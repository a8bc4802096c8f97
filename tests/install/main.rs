//! The Debian package, and the capabilities that boxtop needs. `scripts/package-test` tests the release build.

mod capabilities;
mod deb;
