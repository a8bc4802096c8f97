use super::*;

fn cpu(folded: &str) -> Profile {
    Profile::from_folded(Event::Cpu, folded)
}

fn in_module(name: &str, path: &str) -> Stack {
    Stack::new([Frame::new(name, FrameKind::User, Some(Module::new(path, Some("ab12"))))])
}

fn everything(stacks: &Stacks) -> Profile {
    Profile::new(Event::Cpu, stacks.iter().map(|(_, _, stack, weight)| (stack.clone(), weight)))
}

#[test]
fn shrinking_keeps_the_total_the_heavy_stacks_and_the_top_functions() {
    let mut stacks = Stacks::default();
    stacks.add(PartId(1), Event::Cpu, Stack::from_folded("main;hot"), Weight { amount: 1000, samples: 100 });
    for caller in 0..300 {
        stacks.add(PartId(1), Event::Cpu, Stack::from_folded(&format!("f{caller};malloc")), Weight::one(10));
    }
    stacks.shrink(10);
    let profile = everything(&stacks);
    assert!(stacks.len() <= 10);
    assert_eq!(profile.total, Weight { amount: 4000, samples: 400 });
    assert_eq!(profile.stacks[1].0, Stack::from_folded("main;hot"));
    let top = &profile.functions()[0];
    assert_eq!((&*top.frame.name, (top.own * 100.0).round()), ("malloc", 75.0));
}

#[test]
fn endless_variety_stays_bounded() {
    let mut stacks = Stacks::default();
    let count = MAX_STACKS as u64 + 10;
    (0..count).for_each(|n| stacks.add(PartId(1), Event::Cpu, Stack::from_folded(&n.to_string()), Weight::one(1)));
    assert!(stacks.len() < MAX_STACKS);
    assert_eq!(stacks.iter().map(|(.., weight)| weight.amount).sum::<u64>(), count);
}

#[test]
fn packed_stacks_come_back_and_are_written_once() {
    let mut stacks = Stacks::default();
    stacks.add(PartId(1), Event::Cpu, in_module("work", "/bin/a"), Weight::one(5));
    stacks.add(PartId(2), Event::OffCpu, Stack::from_folded("[cut short];read;schedule_[k]"), Weight::one(7));
    let (mut packer, mut unpacker) = (Packer::default(), Unpacker::default());
    let rows = packer.pack(&stacks);
    assert_eq!(unpacker.unpack(&rows), Err(Damaged));
    unpacker.extend(packer.take_dictionary()).unwrap();
    assert_eq!(unpacker.unpack(&rows).unwrap(), stacks);
    assert_eq!(packer.pack(&stacks), rows);
    assert!(packer.take_dictionary().is_empty());

    stacks.add(PartId(1), Event::Cpu, in_module("rest", "/bin/a"), Weight::one(1));
    let rows = packer.pack(&stacks);
    unpacker.extend(packer.take_dictionary()).unwrap();
    assert_eq!(unpacker.unpack(&rows).unwrap(), stacks);
}

#[test]
fn a_flame_sums_callees_and_finds_a_node_again() {
    let flame = Flame::new(&cpu("main;b 3\nmain;a;x 1\nmain 4"));
    let main = flame[Flame::ROOT].children[0];
    let children: Vec<_> = flame[main].children.iter().map(|id| (&*flame[*id].frame.name, flame.share(*id))).collect();
    assert_eq!(children, [("a", 0.125), ("b", 0.375)]);
    assert_eq!((flame[main].own, flame[main].total), (4_000_000, 8_000_000));

    let path = flame.path(flame[flame[main].children[0]].children[0]);
    let later = Flame::new(&cpu("main;a;y 1"));
    assert_eq!((path.len(), &*later[later.find(&path)].frame.name), (3, "a"));
}

#[test]
fn a_diff_compares_shares_across_process_names() {
    let under = |process: &str, folded: &str| {
        let named = |(stack, weight): (Stack, Weight)| {
            let process = Frame::new(process, FrameKind::Process, None);
            (Stack::new([process].into_iter().chain(stack.frames().iter().cloned())), weight)
        };
        Profile::new(Event::Cpu, cpu(folded).stacks.into_iter().map(named))
    };
    let flame = Flame::diff(&under("exe", "ticks 30\nparse 10"), &under("ids", "ticks 1\nparse 2\ngone 1"));
    let changes: Vec<_> = flame[Flame::ROOT].children.iter().map(|id| flame.change(*id)).collect();
    assert_eq!(changes, [-0.25, -0.25, 0.5]);
}

#[test]
fn growth_names_the_function_and_knows_noise() {
    let growth =
        cpu("main;ticks 770\nmain;parse 220\nmain;log 10").growth(&cpu("main;ticks 490\nmain;parse 502\nmain;log 8"));
    let summary: Vec<_> = growth.iter().map(|row| (&*row.frame.name, row.is_beyond_noise())).collect();
    assert_eq!(summary, [("ticks", true), ("log", false), ("parse", true)]);
    assert!((growth[0].change() - 0.28).abs() < 1e-9 && (growth[0].margin - 0.04).abs() < 0.002);
    assert!(cpu("main 1").growth(&cpu("")).is_empty());
}

#[test]
fn recursion_counts_once() {
    let functions = cpu("fib;fib;fib 1\nfib;add 1").functions();
    assert_eq!((&*functions[0].frame.name, functions[0].own, functions[0].total), ("fib", 0.5, 1.0));
}

#[test]
fn modules_are_weighed_by_their_own_code() {
    let stacks = [in_module("a", "/lib/libc.so"), in_module("b", "/lib/libc.so"), in_module("c", "/bin/x")];
    let all =
        stacks.into_iter().chain([Stack::from_folded("[cut short];sys_[k]")]).map(|stack| (stack, Weight::one(1)));
    let profile = Profile::new(Event::Cpu, all);
    let modules = profile.hot_modules();
    let shares: Vec<_> = modules.iter().map(|(module, share)| (module.file_name(), *share)).collect();
    assert_eq!((shares, profile.cut_short_share()), (vec![("libc.so", 0.5), ("x", 0.25)], 0.25));
}

#[test]
fn hostile_names_stay_one_short_frame() {
    assert_eq!(Frame::new("a;b 1\n\x1b", FrameKind::Kernel, None).folded(), "a:b 1\\n\\u{1b}_[k]");
    assert!(Frame::new("x".repeat(1 << 20), FrameKind::User, None).name.len() < 500);
}
