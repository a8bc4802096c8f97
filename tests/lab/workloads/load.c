// A workload whose answer is known: load [OPTION...] MODE [OPTION...], or load [OPTION...] exec PROGRAM...
//
// Modes, and what one step of each is:
//   spin      a little arithmetic        getppid   one getppid
//   fail      fchdir(-1): EBADF          int80     getppid through the 32-bit ABI
//   pingpong  a byte to a child and back burst     --burst getppid calls, then sleep until the next second
//   touch     write to --pages pages     sleep     nanosleep until the end
//
// It ends after --count steps a thread, after --seconds (300), or on SIGTERM, and prints one line of JSON.
//   --work-us U   arithmetic after each step       --threads N   run the mode in N threads
//   --wait        print "ready", then read a line  --fresh       touch: drop the pages after each step
//
// Before that, in the order given:
//   --filter cached|uncached[=N]|errno   allow all; N (4) filters of 1,000 instructions; EPERM for getppid
//   --spec-allow                         later filters leave speculation alone
//   --prctl ssbd|ssbd-force|ssbd-noexec|ib|ib-force
//   --one-thread                         filters and prctls apply to a second thread only
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "common.h"

struct worker {
	pthread_t thread;
	unsigned long steps, calls, errors;
	int ping[2], pong[2];
	char *memory;
} __attribute__((aligned(64)));

static unsigned long count = -1, burst_calls = 10000, pages = 1000, work_rounds;
static int fresh, one_thread, argument_count;
static char **arguments;
static volatile sig_atomic_t stopped;
static pthread_barrier_t barrier;
static void (*step)(struct worker *);
static struct worker *workers;

static void called(struct worker *self, long result)
{
	self->calls++;
	self->errors += result < 0;
}

static void step_spin(struct worker *self)
{
	(void)self;
	work(10000);
}

static void step_getppid(struct worker *self) { called(self, syscall(SYS_getppid)); }

static void step_fail(struct worker *self) { called(self, syscall(SYS_fchdir, -1)); }

static void step_int80(struct worker *self)
{
	int result = -ENOSYS;
#ifdef __x86_64__
	__asm__ volatile("int $0x80" : "=a"(result) : "a"(64) : "r8", "r9", "r10", "r11", "memory");
#endif
	called(self, result);
}

static void step_pingpong(struct worker *self)
{
	char byte = 0;
	called(self, write(self->ping[1], &byte, 1));
	called(self, read(self->pong[0], &byte, 1));
}

static void step_burst(struct worker *self)
{
	struct timespec next;
	clock_gettime(CLOCK_MONOTONIC, &next);
	next.tv_sec++;
	for (unsigned long call = 0; call < burst_calls; call++)
		step_getppid(self);
	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
}

static void step_touch(struct worker *self)
{
	size_t page = getpagesize(), size = pages * page;
	if (!self->memory) {
		self->memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		need(self->memory != MAP_FAILED, "mmap");
		madvise(self->memory, size, MADV_NOHUGEPAGE);
	}
	for (size_t at = 0; at < size; at += page)
		((volatile char *)self->memory)[at] = 1;
	if (fresh)
		madvise(self->memory, size, MADV_DONTNEED);
}

static void step_sleep(struct worker *self)
{
	(void)self;
	sleep(3600);
}

static void start_echo(struct worker *self)
{
	need(!pipe(self->ping) && !pipe(self->pong), "pipe");
	if (fork() == 0) {
		close(self->ping[1]);
		for (char byte; read(self->ping[0], &byte, 1) == 1 && write(self->pong[1], &byte, 1) == 1;)
			;
		_exit(0);
	}
}

static void add_filter(const char *kind, unsigned flags)
{
	struct sock_filter code[1000];
	unsigned short length = 0;
	int copies = 1;
	if (IS(kind, "errno")) {
		code[length++] = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));
		code[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1);
		code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM);
	} else if (strncmp(kind, "uncached", 8) == 0) {
		copies = kind[8] == '=' ? atoi(kind + 9) : 4;
		// The kernel caches no verdict of a filter that reads an argument.
		code[length++] = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args));
		for (; length < LENGTH(code) - 1; length++)
			code[length] = (struct sock_filter)BPF_STMT(BPF_ALU | (length % 2 ? BPF_ADD : BPF_XOR) | BPF_K, length);
	} else {
		need(IS(kind, "cached"), kind);
	}
	code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	struct sock_fprog program = { length, code };
	need(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs");
	while (copies--)
		need(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program), "seccomp");
}

// A host that gives tasks no say refuses this, and tests compare those hosts too.
static void restrict_speculation(const char *kind)
{
	int which = strncmp(kind, "ssbd", 4) == 0 ? PR_SPEC_STORE_BYPASS : PR_SPEC_INDIRECT_BRANCH;
	int how = strstr(kind, "-force") ? PR_SPEC_FORCE_DISABLE :
		  strstr(kind, "-noexec") ? PR_SPEC_DISABLE_NOEXEC : PR_SPEC_DISABLE;
	prctl(PR_SET_SPECULATION_CTRL, which, how, 0, 0);
}

static void confine(void)
{
	unsigned flags = 0;
	for (int at = 1; at < argument_count; at++) {
		if (IS(arguments[at], "--spec-allow"))
			flags = SECCOMP_FILTER_FLAG_SPEC_ALLOW;
		else if (IS(arguments[at], "--filter"))
			add_filter(arguments[++at], flags);
		else if (IS(arguments[at], "--prctl"))
			restrict_speculation(arguments[++at]);
	}
}

static void run(struct worker *self)
{
	for (; self->steps < count && !stopped; self->steps++) {
		step(self);
		if (work_rounds)
			work(work_rounds);
	}
}

static void *run_thread(void *self)
{
	if (one_thread && self == &workers[1])
		confine();
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	run(self);
	return NULL;
}

static void stop(int signal) { stopped = signal; }

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*step)(struct worker *);
	} modes[] = { { "spin", step_spin },   { "getppid", step_getppid },   { "fail", step_fail },
		      { "int80", step_int80 }, { "pingpong", step_pingpong }, { "burst", step_burst },
		      { "touch", step_touch }, { "sleep", step_sleep } };
	double seconds = 300;
	int threads = 1, wait_for_line = 0, at;
	for (at = 1; at < argc && !IS(argv[at], "exec"); at++) {
		const char *word = argv[at];
		size_t mode = 0;
		while (mode < LENGTH(modes) && !IS(word, modes[mode].name))
			mode++;
		if (mode < LENGTH(modes)) step = modes[mode].step;
		else if (IS(word, "--wait")) wait_for_line = 1;
		else if (IS(word, "--fresh")) fresh = 1;
		else if (IS(word, "--one-thread")) one_thread = 1;
		else if (IS(word, "--spec-allow")) continue;
		else if (++at == argc) need(0, word);
		else if (IS(word, "--count")) count = atol(argv[at]);
		else if (IS(word, "--seconds")) seconds = atof(argv[at]);
		else if (IS(word, "--work-us")) work_rounds = atof(argv[at]) * rounds_per_us();
		else if (IS(word, "--threads")) threads = atoi(argv[at]);
		else if (IS(word, "--burst")) burst_calls = atol(argv[at]);
		else if (IS(word, "--pages")) pages = atol(argv[at]);
		else need(IS(word, "--filter") || IS(word, "--prctl"), word);
	}
	arguments = argv;
	argument_count = at;
	need(step || at + 1 < argc, "the mode");
	if (!one_thread)
		confine();
	else if (threads < 2)
		threads = 2;

	workers = aligned_alloc(64, threads * sizeof(*workers));
	memset(workers, 0, threads * sizeof(*workers));
	for (int index = 0; index < threads && step == step_pingpong; index++)
		start_echo(&workers[index]);

	// Only the main thread takes signals, so that they always end its sleep.
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	pthread_barrier_init(&barrier, NULL, threads);
	for (int index = 1; index < threads; index++)
		need(!pthread_create(&workers[index].thread, NULL, run_thread, &workers[index]), "pthread_create");
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_barrier_wait(&barrier);

	signal(SIGTERM, stop);
	signal(SIGALRM, stop);
	if (wait_for_line) {
		need(write(1, "ready\n", 6) == 6, "write");
		for (char byte = 0; byte != '\n' && read(0, &byte, 1) == 1;)
			;
	}
	if (at < argc)
		need(!execvp(argv[at + 1], argv + at + 1), argv[at + 1]);

	// It repeats, in case the first signal comes just before a sleep.
	struct itimerval timer = { { 0, 100000 }, { seconds, (seconds - (long)seconds) * 1e6 } };
	setitimer(ITIMER_REAL, &timer, NULL);
	double start = now(), cpu_start = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
	pthread_barrier_wait(&barrier);
	run(workers);

	struct worker total = { 0 };
	for (int index = 0; index < threads; index++) {
		if (index && step != step_sleep)
			pthread_join(workers[index].thread, NULL);
		total.steps += workers[index].steps;
		total.calls += workers[index].calls;
		total.errors += workers[index].errors;
	}
	struct rusage usage;
	getrusage(RUSAGE_SELF, &usage);
	printf("{\"steps\":%lu,\"calls\":%lu,\"errors\":%lu,\"wall_s\":%.6f,\"cpu_s\":%.6f,\"faults\":%ld,\"switches\":%ld}\n",
	       total.steps, total.calls, total.errors, now() - start,
	       seconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu_start, usage.ru_minflt + usage.ru_majflt,
	       usage.ru_nvcsw + usage.ru_nivcsw);
	return 0;
}
