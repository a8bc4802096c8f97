//! Asks for containers' names as soon as they appear, and again, ever less often, until they are found.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use boxtop_model::Role;

use super::Attribution;
use super::rows::Owner;
use super::traits::{Service, Technology, amend};
use crate::naming::{Answer, Names, Question};
use crate::tasks::Tasks;

const GAPS: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(60));
/// A container's first process gets its monitor as parent only when the runtime has finished.
const STARTING: Duration = Duration::from_secs(3);
/// Questions asked again at one time. First questions are not limited.
const MOST_REPEATS: usize = 32;

pub struct Inquiry {
    began: Instant,
    due: Instant,
    is_first: bool,
    /// Its container was there before boxtop, and so has long been started.
    is_old: bool,
}

impl Inquiry {
    pub fn new(is_old: bool) -> Self {
        Self { began: Instant::now(), due: Instant::now(), is_first: true, is_old }
    }

    /// Whether it cannot wait for the end of the slot.
    pub fn is_urgent(&self) -> bool {
        !self.is_old && self.began.elapsed() < STARTING
    }
}

impl Attribution {
    pub(super) fn inquire(&mut self, tasks: &mut Tasks, urgent_only: bool) {
        let now = Instant::now();
        let due =
            self.inquiries.iter().filter(|(_, inquiry)| inquiry.due <= now && (!urgent_only || inquiry.is_urgent()));
        // The newest go first: they may not be here for long.
        let mut due: Vec<_> = due.map(|(owner, it)| ((!it.is_first, !it.is_urgent(), it.due), *owner)).collect();
        due.sort_unstable_by_key(|(order, _)| *order);
        due.truncate(due.partition_point(|((is_repeat, ..), _)| !is_repeat) + MOST_REPEATS);
        let questions = due.iter().map(|(_, owner)| self.question(tasks, *owner)).collect();
        let roots: Vec<_> = [PathBuf::from("/")].into_iter().chain(self.cgroups.mounts.outer_root.clone()).collect();
        let dockerds: Vec<_> = self.dockerds.iter().filter(|id| tasks.is_alive(**id)).map(|id| id.pid).collect();
        let answers = self.guard.map(questions, move || {
            let mut names = Names::new(&roots, &dockerds);
            move |question: &Question| names.answer(question)
        });
        for ((_, owner), answer) in due.into_iter().zip(answers) {
            let has_hung = answer.is_none();
            self.learn(tasks, owner, answer.unwrap_or_default());
            let (row, inquiry) = (&self.rows[&owner], self.inquiries.get_mut(&owner).expect("it was due"));
            let (age, facts) = (inquiry.began.elapsed(), &row.facts);
            // An id that is no hash is a name already.
            let is_named = facts.record.as_ref().is_some_and(|record| record.has_name())
                || row.identity.id.as_ref().is_some_and(|id| id.len() < 32 || !id.starts_with(&row.identity.name))
                || row.identity.id.is_none() && row.identity.pod.is_some();
            let has_started = inquiry.is_old || age > STARTING || facts.monitor.is_some();
            (inquiry.is_first, inquiry.due) =
                (false, now + if has_hung { GAPS.1 } else { (age / 4).clamp(GAPS.0, GAPS.1) });
            if is_named && has_started {
                self.inquiries.remove(&owner);
            }
        }
    }

    fn question(&self, tasks: &Tasks, owner: Owner) -> Question {
        let row = &self.rows[&owner];
        let oldest = self.processes_in(tasks, owner).min_by_key(|id| id.start_ns);
        let init = row.facts.sandbox.as_ref().filter(|sandbox| sandbox.technology == Technology::Namespaces);
        let first_process = init.map(|sandbox| sandbox.root).or(oldest).filter(|id| tasks.is_alive(*id));
        let pod_uid = row.identity.pod_uid.clone();
        Question {
            id: row.identity.id.clone(),
            pod_uid,
            first_process: first_process.map(|id| id.pid),
            ..row.place.question()
        }
    }

    fn learn(&mut self, tasks: &mut Tasks, owner: Owner, answer: Answer) {
        let monitor = answer.monitor.and_then(|pid| tasks.process_of(pid));
        if let Some((monitor, place)) = monitor.and_then(|monitor| Some((monitor, self.place_of(tasks, monitor)?))) {
            let service = Service { row: owner, role: Role::Monitor, home: place.home };
            amend(tasks, monitor, |traits| traits.serves = Some(service));
        }
        let row = self.rows.get_mut(&owner).expect("an inquiry ends with its row");
        let facts = &mut row.facts;
        (facts.id, facts.monitor) = (facts.id.take().or(answer.id), monitor.or(facts.monitor));
        facts.record = Some(answer.record.or(*facts.record.take().unwrap_or_default()).into());
        let before = row.identity.clone();
        row.rename(owner);
        if row.identity != before {
            self.stale.insert(owner);
        }
    }
}
