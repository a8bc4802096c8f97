use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::compile::*;
use super::*;

const ALLOW: u32 = 0x7fff_0000;
const MACHINE: Machine = Machine { abi: Abi::X86_64, kernel: "5.10.0-9-amd64" };

fn compile(default: &str, rules: Value) -> Result<Filter, String> {
    Profile::parse(&json!({"defaultAction": default, "syscalls": rules}).to_string())?.compile(MACHINE)
}

/// What the kernel would make of this call.
fn call(program: &Filter, abi: Abi, name: &str, arguments: &[u64]) -> u32 {
    let mut data = vec![syscall_numbers(abi)[name].into(), audit_code(abi), 0, 0];
    data.extend(arguments.iter().flat_map(|argument| [*argument as u32, (argument >> 32) as u32]));
    let (mut at, mut accumulator) = (0, 0);
    loop {
        let (code, if_true, if_false, constant) = program.instructions[at];
        let branch = |holds| usize::from(if holds { if_true } else { if_false });
        at += 1;
        match code {
            LOAD => accumulator = data[constant as usize / 4],
            AND => accumulator &= constant,
            JUMP => at += constant as usize,
            IF_EQUAL => at += branch(accumulator == constant),
            IF_ABOVE => at += branch(accumulator > constant),
            IF_AT_LEAST => at += branch(accumulator >= constant),
            RETURN => return constant,
            _ => panic!("unknown code {code}"),
        }
    }
}

#[test]
fn the_default_profile_treats_every_abi_alike() {
    for (native, abi) in
        [(Abi::X86_64, Abi::X86_64), (Abi::X86_64, Abi::X86), (Abi::Arm64, Abi::Arm64), (Abi::Arm64, Abi::Arm)]
    {
        let program = Profile::default().compile(Machine { abi: native, ..MACHINE }).unwrap();
        let calls = [("read", 0), ("socket", 2), ("clone", 0x3d_0f00), ("personality", 8)];
        assert_eq!(calls.map(|(name, first)| call(&program, abi, name, &[first])), [ALLOW; 4]);
        let calls = [("mount", 0), ("socket", 40), ("clone", 0x1000_0011), ("personality", 0x4_0000)];
        assert_eq!(calls.map(|(name, first)| call(&program, abi, name, &[first])), [ERRNO | 1; 4]);
        assert_eq!(call(&program, abi, "clone3", &[]), ERRNO | 38);
    }
}

#[test]
fn dockers_conditions_are_settled() {
    let rule = |name, key: &str, scope| json!({"names": [name], "action": "SCMP_ACT_ALLOW", "args": null, key: scope});
    let rules = json!([
        rule("read", "includes", json!({"caps": ["CAP_CHOWN"], "arches": ["amd64"], "minKernel": "5.9"})),
        rule("write", "includes", json!({"caps": ["CAP_CHOWN", "CAP_SYS_ADMIN"]})),
        rule("open", "includes", json!({"minKernel": "5.11"})),
        rule("close", "excludes", json!({"arches": ["arm64", "amd64"]})),
        rule("stat", "excludes", json!({"caps": ["CAP_SYS_ADMIN"]})),
        {"name": "fstat", "action": "SCMP_ACT_ERRNO", "errno": "EINVAL"},
    ]);
    let program = compile("SCMP_ACT_ERRNO", rules).unwrap();
    let results = ["read", "write", "open", "close", "stat", "fstat", "openat2"]
        .map(|name| call(&program, Abi::X86_64, name, &[]));
    assert_eq!(results, [ALLOW, ERRNO | 1, ERRNO | 1, ERRNO | 1, ALLOW, ERRNO | 22, ERRNO | 38]);
    assert_eq!(call(&program, Abi::X86, "read", &[]), KILL_PROCESS);
}

#[test]
fn many_tests_of_one_argument_are_alternatives() {
    let args: Vec<_> = (0..100).map(|value| json!({"index": 0, "value": value, "op": "SCMP_CMP_EQ"})).collect();
    let program =
        compile("SCMP_ACT_ALLOW", json!([{"names": ["read"], "action": "SCMP_ACT_ERRNO", "args": args}])).unwrap();
    let results =
        [("read", 99), ("read", 100), ("write", 1)].map(|(name, first)| call(&program, Abi::X86_64, name, &[first]));
    assert_eq!(results, [ERRNO | 1, ALLOW, ALLOW]);
}

#[test]
fn a_bundles_profile_is_read_as_windows_saves_it() {
    let text = "{\"linux\": {\"seccomp\":\r\n{\"defaultAction\": \"SCMP_ACT_LOG\", \"flags\": [\"SECCOMP_FILTER_FLAG_SPEC_ALLOW\"]}}}";
    assert_eq!(Profile::parse(text).unwrap().compile(MACHINE).unwrap().flags, SPEC_ALLOW);
}

#[test]
fn what_cannot_be_honoured_is_refused() {
    let rule = |args: Vec<Value>| json!([{"names": ["read"], "action": "SCMP_ACT_ERRNO", "args": args}]);
    let test = |index| json!({"index": index, "op": "SCMP_CMP_EQ"});
    for (default, rules, cause) in [
        ("SCMP_ACT_NOTIFY", json!([]), "agent"),
        ("SCMP_ACT_DENY", json!([]), "SCMP_ACT_DENY"),
        ("SCMP_ACT_ALLOW", json!([{"action": "SCMP_ACT_ERRNO"}]), "`names`"),
        ("SCMP_ACT_ALLOW", rule(vec![test(6)]), "argument 6"),
        ("SCMP_ACT_ALLOW", rule(vec![test(0); 900]), "4096"),
    ] {
        let error = compile(default, rules).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

/// Few values in each half, so that halves are often equal.
fn word() -> impl Strategy<Value = u64> {
    (0..3_u64, 0..3_u64).prop_map(|(high, low)| high << 32 | low)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(9), cases: 500, failure_persistence: None, ..Config::default() })]

    #[test]
    fn conditions_mean_what_they_say(tests in prop::collection::vec((0..7_usize, word(), word(), word()), 1..4)) {
        let names = ["EQ", "NE", "LT", "LE", "GT", "GE", "MASKED_EQ"];
        let condition = |(index, (op, value, two, _)): (usize, &(usize, u64, u64, u64))| {
            json!({"index": index, "op": format!("SCMP_CMP_{}", names[*op]), "value": value, "valueTwo": two})
        };
        let args: Vec<_> = tests.iter().enumerate().map(condition).collect();
        let program = compile("SCMP_ACT_ERRNO", json!([{"names": ["read"], "action": "SCMP_ACT_ALLOW", "args": args}])).unwrap();
        let holds = |&(op, v, two, a): &(usize, u64, u64, u64)| [a == v, a != v, a < v, a <= v, a > v, a >= v, a & v == two][op];
        let arguments: Vec<_> = tests.iter().map(|test| test.3).collect();
        prop_assert_eq!(call(&program, Abi::X86_64, "read", &arguments) == ALLOW, tests.iter().all(holds));
    }
}
