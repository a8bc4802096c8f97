//! A server inside, and its client outside.

use std::net::TcpListener;

use boxtop_lab::*;

use crate::{Ab, BRIEFLY, ab, results};

fn check_redis(environments: &[&str], options: &str, port: u16) -> Vec<Value> {
    let mut command = ab(environments, &format!(r"{BRIEFLY} --timeout 60s --figure =(\d+) {options}"));
    // The count is 1 only if each round has a server of its own.
    command.args(["--client", &format!("echo =$(redis-cli -h $BOXTOP_SERVER -p {port} incr runs)")]);
    let server = format!("exec redis-server --bind $BOXTOP_SERVER --port {port} --protected-mode no --save ''");
    let results = results(&command.prefer(Runtime::RunscSystrap.program().parent().unwrap()).script(&server).success());
    assert!(results.iter().all(|result| result["values"] == json!([1.0, 1.0])), "{results:?}");
    results.iter().map(|result| result["network"].clone()).collect()
}

#[test]
fn the_figure_is_the_clients_and_the_network_is_stated() {
    require_root!();
    require_program!("redis-server");
    require_program!("runc");
    let port = free_port();
    let networks = check_redis(&["runc", "runsc"], &format!("--ready {port}"), port);
    assert_eq!(networks, ["the host's", "the host's, bypassing gVisor's network stack"]);
    let networks = check_redis(&["runc", "runsc"], &format!("--ready {port} --network veth"), port);
    assert_eq!(networks, ["a veth pair", "a veth pair, through gVisor's network stack"]);
}

fn failure(options: &str, client: &str, server: &str) -> Value {
    let finished = ab(&["host", "host"], &format!("{BRIEFLY} {options}")).args(["--client", client]).script(server);
    assert_eq!(finished.status.code(), Some(2));
    results(&finished)[0]["failure"].clone()
}

#[test]
fn a_server_that_ends_or_never_answers_is_a_failure() {
    let ended = failure("", "false", "echo no config; exit 7");
    assert!(ended["reason"].as_str().unwrap().contains("the server ended with exit status: 7"), "{ended}");
    assert_eq!(ended["output"], json!(["server: no config"]));
    let silent = failure("--timeout 500ms", "false", "exec sleep 300");
    assert!(silent["reason"].as_str().unwrap().contains("did not once succeed"), "{silent}");
}

#[test]
fn somebody_elses_server_is_not_measured() {
    let other = TcpListener::bind("127.0.0.1:0").unwrap();
    let refused = failure(&format!("--ready {}", other.local_addr().unwrap().port()), "true", "exec sleep 300");
    assert!(refused["reason"].as_str().unwrap().contains("before the server has started"), "{refused}");
}
