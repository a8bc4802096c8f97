// wild N [exec|threads]: N short processes, each making three getppid calls, one of number 900 and four of impossible
// numbers. With `exec`, each first runs this program again, which forks once more; with `threads`, they are threads.
// wild N errnos: fails syscalls in N different ways, through a seccomp filter.
// wild N visits DIR: makes N cgroups below DIR, where it is, and enters, leaves and removes each.
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common.h"

static void *call(void *unused)
{
	static const long numbers[] = { SYS_getppid, SYS_getppid, SYS_getppid, 900, -1, -4096, 65536, 0x3fffffff };

	for (size_t i = 0; i < LENGTH(numbers); i++)
		syscall(numbers[i]);
	return unused;
}

// Syscalls from 900 up fail with their first argument as the errno.
static void fail_in_ways(long ways)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 900, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
		BPF_STMT(BPF_ALU | BPF_OR | BPF_K, SECCOMP_RET_ERRNO),
		BPF_STMT(BPF_RET | BPF_A, 0),
	};
	struct sock_fprog program = { LENGTH(code), code };

	need(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), "seccomp");
	for (long way = 0; way < ways; way++) {
		syscall(900 + way / 4000, 1 + way % 4000);
		// Slowly enough for an unoptimised reader.
		if (way % 100 == 0)
			usleep(2000);
	}
}

static void enter(const char *procs)
{
	int file = open(procs, O_WRONLY);

	need(file >= 0 && write(file, "0", 1) == 1 && !close(file), procs);
}

static void visit(long count, const char *home)
{
	need(!chdir(home), home);
	while (count--) {
		need(!mkdir("brief", 0755), "mkdir");
		enter("brief/cgroup.procs");
		enter("cgroup.procs");
		need(!rmdir("brief"), "rmdir");
		// Slowly enough for an unoptimised reader.
		usleep(200);
	}
}

int main(int argc, char **argv)
{
	const char *mode = argc > 2 ? argv[2] : "";
	long count = argc > 1 ? atol(argv[1]) : 0;

	if (IS(mode, "errnos"))
		return fail_in_ways(count), 0;
	if (IS(mode, "visits") && argc > 3)
		return visit(count, argv[3]), 0;
	while (count--) {
		if (IS(mode, "threads")) {
			pthread_t thread;
			need(!pthread_create(&thread, NULL, call, NULL) && !pthread_join(thread, NULL), "thread");
			continue;
		}
		pid_t child = fork();
		if (child == 0) {
			if (IS(mode, "exec"))
				execl(argv[0], argv[0], "1", NULL);
			call(NULL);
			_exit(0);
		}
		need(child > 0 && waitpid(child, NULL, 0) == child, "fork");
	}
	return 0;
}
