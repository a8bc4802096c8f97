//! Causes that keep threads asleep.

use boxtop_lab::require_root;

use crate::judge::{machine, planted};
use crate::scenes::{Disk, Scene, plain, with_memory};

#[test]
fn a_mapping_larger_than_the_memory_limit() {
    require_root!();
    let (_machine, disk) = (machine(), Disk::new());
    let scene = Scene::cause(with_memory(16), &format!("map {} 5", disk.file("data", 64)));
    assert!(planted(&scene.target(), &["memory-thrash"]).contains("limit of 16.0MiB"));
}

#[test]
fn reads_of_more_than_the_memory_limit() {
    require_root!();
    let (_machine, disk) = (machine(), Disk::new());
    planted(&Scene::cause(with_memory(16), &format!("read {} 5", disk.file("data", 64))).target(), &["memory-thrash"]);
}

#[test]
fn an_fsync_after_each_write() {
    require_root!();
    let (_machine, disk) = (machine(), Disk::new());
    let scene = Scene::cause(plain(), &format!("fsync {} 20", disk.path("log")));
    assert!(planted(&scene.target(), &["storage-wait"]).contains("in fsync"));
}

#[test]
fn copy_up_in_an_overlay() {
    require_root!();
    let (_machine, disk) = (machine(), Disk::new());
    disk.file("lower/file", 16);
    let scene = Scene::cause(plain(), &format!("copy-up {} 1000", disk.path("")));
    assert!(planted(&scene.target(), &["storage-wait"]).contains("overlay"));
}

#[test]
fn a_slow_reader_of_stderr() {
    require_root!();
    let _machine = machine();
    assert!(planted(&Scene::cause(plain(), "log 2000 50").target(), &["blocked-output"]).contains("in write"));
}

#[test]
fn a_reader_that_has_stopped() {
    require_root!();
    let _machine = machine();
    let scene = Scene::cause(plain(), "log 1000000000 0");
    planted(&scene.target(), &["blocked-output"]);
}
