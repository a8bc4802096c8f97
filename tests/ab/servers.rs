//! A server inside, and its client outside.

use std::net::TcpListener;

use boxtop_lab::*;

use crate::{Ab, BRIEFLY, ab, results};

fn redis(environments: &[&str], network: &str) -> Finished {
    let port = free_port();
    let mut command = ab(environments, &format!(r"{BRIEFLY} --timeout 60s --figure =(\d+) --ready {port} {network}"));
    command.args(["--client", &format!("echo =$(redis-cli -h $BOXTOP_SERVER -p {port} incr runs)")]);
    let server = format!("exec redis-server --bind $BOXTOP_SERVER --port {port} --protected-mode no --save ''");
    command.prefer(Runtime::RunscSystrap.program().parent().unwrap()).script(&server)
}

fn networks(finished: Finished) -> Vec<Value> {
    let results = results(&finished.success());
    // The count is 1 only if each round has a server of its own.
    assert!(results.iter().all(|result| result["values"] == json!([1.0, 1.0])), "{results:?}");
    results.iter().map(|result| result["network"].clone()).collect()
}

#[test]
fn the_figure_is_the_clients_and_the_network_is_stated() {
    require_root!();
    require_program!("redis-server");
    require_program!("runc");
    let shared = networks(redis(&["runc", "runsc"], ""));
    assert_eq!(shared, ["the host's", "the host's, bypassing gVisor's network stack"]);
    let linked = networks(redis(&["runc", "runsc"], "--network veth-passthrough"));
    assert_eq!(linked, ["a veth pair", "a veth pair, bypassing gVisor's network stack"]);
}

#[test]
fn gvisor_serves_through_its_own_network_stack() {
    require_root!();
    require_program!("redis-server");
    let finished = redis(&["host", "runsc"], "--network veth");
    if finished.stderr.contains("use a newer runsc") {
        skip!("this runsc cannot start its network stack on this kernel");
    }
    assert_eq!(networks(finished), ["a veth pair", "a veth pair, through gVisor's network stack"]);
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
