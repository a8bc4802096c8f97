// crowd hold CGROUPS ACTIVE THREADS DIR...: fills so many cgroups below each DIR with a sleeping process of so many
//   threads; the first ACTIVE of them work for 100 us every 20 ms. Prints "ready".
// crowd churn CGROUPS PROCESSES SECONDS DIR...: each second makes and removes so many cgroups, and runs so many short
//   processes in them.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common.h"

static char **trees;

static void call_for(double seconds)
{
	for (double end = now() + seconds; now() < end;)
		getppid();
}

static const char *path(const char *tree, long cgroup, const char *file)
{
	static char text[4096];
	snprintf(text, sizeof(text), "%s/c%ld/%s", tree, cgroup, file);
	return text;
}

static void make_and_join(long cgroup)
{
	for (char **tree = trees; *tree; tree++) {
		need(!mkdir(path(*tree, cgroup, ""), 0755), "mkdir");
		int members = open(path(*tree, cgroup, "cgroup.procs"), O_WRONLY);
		need(members >= 0 && write(members, "0", 1) == 1 && !close(members), "join");
	}
}

static void *sleep_for_ever(void *unused)
{
	for (;;)
		pause();
	return unused;
}

static void hold(long cgroups, long active, long threads)
{
	int ready[2];
	char byte;
	need(!pipe(ready), "pipe");
	for (long cgroup = cgroups - 1; cgroup >= 0; cgroup--) {
		if (fork() != 0) {
			need(read(ready[0], &byte, 1) == 1, "child");
			continue;
		}
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		make_and_join(cgroup);
		pthread_t thread;
		for (long extra = 1; extra < threads; extra++)
			need(!pthread_create(&thread, NULL, sleep_for_ever, NULL), "thread");
		need(write(ready[1], "", 1) == 1, "pipe");
		for (; cgroup < active; usleep(20000))
			call_for(100e-6);
		sleep_for_ever(NULL);
	}
	puts("ready");
	fflush(stdout);
	sleep_for_ever(NULL);
}

static void churn(long cgroups, long processes, long seconds)
{
	double start = now();
	for (long cgroup = 0; cgroup < cgroups * seconds; cgroup++) {
		if (fork() == 0) {
			make_and_join(cgroup);
			for (long left = processes / cgroups - 1; left > 0 && fork() != 0; left--)
				wait(NULL);
			call_for(50e-6);
			_exit(0);
		}
		wait(NULL);
		for (char **tree = trees; *tree; tree++)
			need(!rmdir(path(*tree, cgroup, "")), "rmdir");
		double early = start + (double)(cgroup + 1) / cgroups - now();
		if (early > 0)
			usleep(early * 1e6);
	}
	printf("{\"seconds\": %.1f}\n", now() - start);
}

int main(int argc, char **argv)
{
	need(argc > 5, "usage: crowd hold|churn N N N DIR...");
	trees = argv + 5;
	(strcmp(argv[1], "hold") ? churn : hold)(atol(argv[2]), atol(argv[3]), atol(argv[4]));
	return 0;
}
