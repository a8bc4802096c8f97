// Plants one cause of slowness, or its healthy twin: causes MODE ARGUMENT WORK_US [THREADS]
//
// One step is the mode's action, then WORK_US of arithmetic:
//   close-all N    a child closes descriptors up to N    search N      stat N paths that do not exist
//   clock raw|cpu|vdso   read a clock                    lock shared|own   hold a mutex during the work
//   fsync FILE     write and fsync                       dsync FILE    write with O_DSYNC
//   write FILE     write without syncing                 copy-up DIR   write to DIR/lower/file through a new overlay
//   map FILE       touch a random page of it             read FILE     read a random page of it
//   log US         write to stderr, whose reader takes US for each 4 KB
//   udp ADDRESS    send a datagram to port 9 there       drain -       read a socket until EAGAIN
//   fallback N     getppid (which a filter may deny) once in N steps   idle -   sleep in epoll or futex
//
// It prints "ready" once set up. On SIGTERM it prints its steps and their time as JSON.
// `causes audit N` instead loads N audit rules that every syscall is matched against, and only in a guest.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/futex.h>
#include <linux/netlink.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common.h"

#define PAGE 4096
#define MOST_THREADS 64

static struct worker {
	volatile unsigned long steps;
	pthread_mutex_t own_lock;
} __attribute__((aligned(64))) workers[MOST_THREADS];

static const char *argument;
static long number, pages;
static unsigned long rounds;
static int file, sockets[2];
static char page[PAGE];
static volatile char *mapping;
static void (*step)(struct worker *);

static void close_all(struct worker *self)
{
	(void)self;
	if (fork() == 0) {
		for (long descriptor = 3; descriptor < number; descriptor++)
			close(descriptor);
		_exit(0);
	}
	wait(NULL);
}

static void search(struct worker *self)
{
	(void)self;
	struct stat status;
	for (long path = 0; path < number; path++)
		stat("/usr/lib/no-such-module.so", &status);
}

static void read_clock(struct worker *self)
{
	(void)self;
	struct timespec time;
	if (*argument == 'r')
		syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &time);
	else
		clock_gettime(*argument == 'c' ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &time);
}

static void lock(struct worker *self)
{
	pthread_mutex_t *mutex = *argument == 's' ? &workers[MOST_THREADS - 1].own_lock : &self->own_lock;
	pthread_mutex_lock(mutex);
	work(rounds);
	pthread_mutex_unlock(mutex);
}

static void write_page(struct worker *self) { need(pwrite(file, page, PAGE, self->steps % 256 * PAGE) > 0, "write"); }

static void write_and_sync(struct worker *self)
{
	write_page(self);
	need(!fsync(file), "fsync");
}

static void copy_up(struct worker *self)
{
	(void)self;
	need(!mount("overlay", "merged", "overlay", 0, "lowerdir=lower,upperdir=upper,workdir=work"), "mount");
	need(!close(open("merged/file", O_WRONLY)), "open");
	need(!umount("merged") && !unlink("upper/file"), "umount");
}

static void touch_page(struct worker *self) { (void)self, (void)mapping[random() % pages * PAGE]; }

static void read_page(struct worker *self) { (void)self, need(pread(file, page, PAGE, random() % pages * PAGE) > 0, "read"); }

static void log_line(struct worker *self) { (void)self, need(write(STDERR_FILENO, page, 512) > 0, "write"); }

static void send_datagram(struct worker *self) { (void)self, send(file, page, 64, 0); }

static void drain(struct worker *self)
{
	(void)self;
	char byte = 0;
	need(write(sockets[0], &byte, 1) == 1, "write");
	while (read(sockets[1], &byte, 1) > 0)
		;
}

static void fall_back(struct worker *self)
{
	if (self->steps % number == 0 && syscall(SYS_getppid) < 0)
		syscall(SYS_getpid);
}

static void idle(struct worker *self)
{
	int word = 0;
	if ((self - workers) % 2)
		syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){ .tv_nsec = 100000000 });
	else
		epoll_wait(file, &(struct epoll_event){ 0 }, 1, 100);
}

static void tell_audit(int type, const void *body, size_t size)
{
	struct {
		struct nlmsghdr head;
		char body[sizeof(struct audit_rule_data)];
	} message = { { .nlmsg_len = NLMSG_LENGTH(size), .nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST }, { 0 } };
	memcpy(message.body, body, size);
	need(send(file, &message, message.head.nlmsg_len, 0) > 0, "audit");
}

static void load_audit_rules(void)
{
	need(getenv("BOXTOP_GUEST") != NULL, "audit rules affect the whole host, so load them in a guest");
	file = socket(AF_NETLINK, SOCK_RAW, NETLINK_AUDIT);
	tell_audit(AUDIT_SET, &(struct audit_status){ .mask = AUDIT_STATUS_ENABLED, .enabled = 1 }, sizeof(struct audit_status));
	for (long rule = 0; rule < number; rule++) {
		struct audit_rule_data data = { .flags = AUDIT_FILTER_EXIT, .action = AUDIT_ALWAYS, .field_count = 1,
			.fields = { AUDIT_UID }, .values = { 50000 + rule }, .fieldflags = { AUDIT_EQUAL } };
		memset(data.mask, 0xff, sizeof(data.mask) - sizeof(*data.mask));
		tell_audit(AUDIT_ADD_RULE, &data, sizeof(data));
	}
}

static void start_slow_reader(void)
{
	need(!pipe(sockets), "pipe");
	if (fork() == 0) {
		close(sockets[1]);
		while (read(sockets[0], page, PAGE) > 0)
			if (number)
				usleep(number);
		_exit(0);
	}
	dup2(sockets[1], STDERR_FILENO);
}

static void set_up(const char *mode)
{
	if (step == write_page || step == write_and_sync) {
		file = open(argument, O_WRONLY | O_CREAT | (IS(mode, "dsync") ? O_DSYNC : 0), 0600);
	} else if (step == touch_page || step == read_page) {
		file = open(argument, O_RDONLY);
		pages = lseek(file, 0, SEEK_END) / PAGE;
		// Pages that another cgroup cached would not count against this one's limit.
		need(!fsync(file) && !posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED), argument);
		for (long at = 0; at < pages; at++)
			need(pread(file, page, PAGE, at * PAGE) > 0, "read");
		mapping = mmap(NULL, pages * PAGE, PROT_READ, MAP_SHARED, file, 0);
	} else if (step == copy_up) {
		need(!chdir(argument) && !unshare(CLONE_NEWNS) && !mount("", "/", "", MS_REC | MS_PRIVATE, NULL), "unshare");
		need(!mkdir("upper", 0700) && !mkdir("work", 0700) && !mkdir("merged", 0700), "mkdir");
	} else if (step == send_datagram) {
		struct sockaddr_in peer = { AF_INET, htons(9), { inet_addr(argument) }, { 0 } };
		file = socket(AF_INET, SOCK_DGRAM, 0);
		need(!connect(file, (void *)&peer, sizeof(peer)), "connect");
	} else if (step == log_line) {
		start_slow_reader();
	} else {
		file = epoll_create1(0);
		need(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets), "socketpair");
	}
	need(file >= 0, argument);
}

static void *run(void *worker)
{
	for (struct worker *self = worker;; self->steps++) {
		step(self);
		work(rounds);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*step)(struct worker *);
	} modes[] = { { "close-all", close_all }, { "search", search }, { "clock", read_clock }, { "lock", lock },
		      { "fsync", write_and_sync }, { "dsync", write_page }, { "write", write_page }, { "copy-up", copy_up },
		      { "map", touch_page }, { "read", read_page }, { "log", log_line }, { "udp", send_datagram },
		      { "drain", drain }, { "fallback", fall_back }, { "idle", idle } };
	errno = EINVAL;
	need(argc > 2, "usage");
	argument = argv[2], number = atol(argument);
	if (IS(argv[1], "audit"))
		return load_audit_rules(), 0;
	for (size_t mode = 0; mode < sizeof(modes) / sizeof(*modes); mode++)
		if (IS(argv[1], modes[mode].name))
			step = modes[mode].step;
	int threads = argc > 4 ? atoi(argv[4]) : 1, signal;
	need(step && argc > 3 && threads < MOST_THREADS, "usage");
	// A fixed count, about a microsecond's worth, so that two runs do the same work.
	rounds = atof(argv[3]) * 700;
	set_up(argv[1]);

	sigset_t stop;
	sigemptyset(&stop), sigaddset(&stop, SIGTERM), sigprocmask(SIG_BLOCK, &stop, NULL);
	double start = now();
	for (int index = 0; index < threads; index++)
		need(!pthread_create(&(pthread_t){ 0 }, NULL, run, &workers[index]), "pthread_create");
	puts("ready"), fflush(stdout);
	sigwait(&stop, &signal);
	unsigned long steps = 0;
	for (int index = 0; index < threads; index++)
		steps += workers[index].steps;
	printf("{\"steps\": %lu, \"wall_s\": %f}\n", steps, now() - start), fflush(stdout);
	_exit(0);
}
