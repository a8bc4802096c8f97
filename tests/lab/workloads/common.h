// What the workloads share.
#pragma once
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define IS(a, b) (strcmp(a, b) == 0)
#define LENGTH(array) (sizeof(array) / sizeof(*(array)))

static inline void need(int succeeded, const char *what)
{
	if (!succeeded) {
		fprintf(stderr, "%s: %s\n", what, errno ? strerror(errno) : "not understood");
		exit(2);
	}
}

static inline double seconds_on(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static inline double now(void)
{
	return seconds_on(CLOCK_MONOTONIC);
}

// Counted rounds, because reading a clock is a syscall on some hosts.
static __attribute__((noinline, unused)) void work(unsigned long rounds)
{
	for (unsigned long value = 1; rounds--;) {
		value = value * 6364136223846793005 + 1;
		__asm__ volatile("" : "+r"(value));
	}
}

static inline double rounds_per_us(void)
{
	double best = 1;
	for (int attempt = 0; attempt < 10; attempt++) {
		double start = now();
		work(200000);
		double took = now() - start;
		best = took < best ? took : best;
	}
	return 0.2 / best;
}
