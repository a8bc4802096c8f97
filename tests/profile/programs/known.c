// A program whose profile is known: `heavy` takes three times as long as `light`.
// known MODE [SECONDS], where MODE is one of:
//   cpu      compute                          skewed  compute, with the shares swapped
//   sleep    sleep                            faults  touch fresh pages
//   signal   compute in a signal handler      thread  compute in a second thread, after the first has ended
//   clock    read the clock, in the vDSO      deep    compute under 200 kB of recursion
// It prints "ready" first.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, noclone, noipa))

static const char *mode;
static double seconds = 600;
static volatile unsigned long sink;

static int is(const char *name)
{
	return strcmp(mode, name) == 0;
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static inline __attribute__((always_inline)) void work(int units)
{
	if (is("sleep")) {
		usleep(units * 10000);
	} else if (is("clock")) {
		for (int i = 0; i < units * 1000; i++)
			sink += now();
	} else if (is("faults")) {
		size_t size = units * 64 * getpagesize();
		volatile char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		for (size_t at = 0; at < size; at += getpagesize())
			pages[at] = 1;
		munmap((void *)pages, size);
	} else {
		for (int i = 0; i < units * 100000; i++)
			sink += i;
	}
}

FRAME void heavy(void)
{
	work(is("skewed") ? 1 : 3);
	sink++;
}

FRAME void light(void)
{
	work(is("skewed") ? 3 : 1);
	sink--;
}

FRAME void *outer(void *unused)
{
	for (double end = now() + seconds; now() < end;) {
		heavy();
		light();
	}
	return unused;
}

FRAME void handler(int number)
{
	outer(NULL);
	sink += number;
}

FRAME void recurse(int depth)
{
	volatile char padding[2000] = { 0 };

	depth ? recurse(depth - 1) : (void)outer(NULL);
	sink += padding[0];
}

int main(int count, char **arguments)
{
	pthread_t thread;

	mode = count > 1 ? arguments[1] : "cpu";
	if (count > 2)
		seconds = atof(arguments[2]);
	puts("ready");
	fflush(stdout);
	if (is("signal")) {
		signal(SIGUSR1, handler);
		raise(SIGUSR1);
	} else if (is("thread")) {
		pthread_create(&thread, NULL, outer, NULL);
		pthread_exit(NULL);
	} else if (is("deep")) {
		recurse(100);
	} else {
		outer(NULL);
	}
	return 0;
}
