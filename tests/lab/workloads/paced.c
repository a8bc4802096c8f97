// paced MODE SECONDS [PORT]: repeats a small batch of work, times each batch, and prints one line of JSON.
// With `on-demand` for SECONDS, it does so for each number of seconds that it reads.
//
// Modes: storm (getppid), bursts (50 ms of storm each second), pingpong (a pipe), forks, threads,
// redis (GET over 16 connections to a loopback port) and naps (5 ms sleeps).
//
// `lost` is the share of the time that batches took beyond the median of their quarter second. Whatever is
// attached for a small part of the time leaves the median alone, so this compares on with off within one run.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common.h"

#define CONNECTIONS 16
#define MOST_BATCHES (1 << 23)

static int there[2], back[2], connections[CONNECTIONS];
static float took[MOST_BATCHES];

// Each returns how many operations it did.
static int storm(void)
{
	for (int i = 0; i < 256; i++)
		syscall(SYS_getppid);
	return 256;
}

static int pingpong(void)
{
	char byte = 0;
	for (int i = 0; i < 32; i++)
		need(write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1, "pipe");
	return 32;
}

static int forks(void)
{
	pid_t child = fork();
	if (child == 0)
		_exit(0);
	need(child > 0 && waitpid(child, NULL, 0) == child, "fork");
	return 1;
}

static void *nothing(void *unused)
{
	return unused;
}

static int threads(void)
{
	pthread_t thread;
	for (int i = 0; i < 4; i++)
		need(!pthread_create(&thread, NULL, nothing, NULL) && !pthread_join(thread, NULL), "thread");
	return 4;
}

static int redis(void)
{
	char reply[64];
	for (int i = 0; i < CONNECTIONS; i++)
		need(write(connections[i], "GET key\r\n", 9) == 9, "send");
	for (int i = 0; i < CONNECTIONS; i++)
		need(read(connections[i], reply, sizeof(reply)) > 0, "receive");
	return CONNECTIONS;
}

static int naps(void)
{
	usleep(5000);
	return 1;
}

static void start_echo(void)
{
	char byte;
	need(!pipe(there) && !pipe(back), "pipe");
	if (fork() != 0)
		return;
	close(there[1]);
	while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
		;
	_exit(0);
}

static void connect_all(int port)
{
	struct sockaddr_in server = { .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	for (int i = 0, on = 1; i < CONNECTIONS; i++) {
		connections[i] = socket(AF_INET, SOCK_STREAM, 0);
		need(!connect(connections[i], (struct sockaddr *)&server, sizeof(server)), "connect");
		setsockopt(connections[i], IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	}
}

static int rising(const void *a, const void *b)
{
	return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static double quantile(float *values, long count, double fraction)
{
	qsort(values, count, sizeof(*values), rising);
	return values[(long)(count * fraction)];
}

static void run(int (*batch)(void), double seconds, int bursty)
{
	long batches = 0, operations = 0;
	double busy = 0, typical = 0, last = now(), burst_ends = last + 0.05, end = last + seconds;
	while (last < end && batches < MOST_BATCHES) {
		operations += batch();
		double time = now();
		busy += took[batches++] = time - last;
		last = time;
		if (bursty && time > burst_ends) {
			usleep(950000);
			last = now();
			burst_ends = last + 0.05;
		}
	}
	for (long first = 0, count; first < batches; first += count) {
		double span = 0;
		for (count = 0; first + count < batches && span < 0.25; count++)
			span += took[first + count];
		typical += count * quantile(took + first, count, 0.5);
	}
	printf("{\"operations\": %ld, \"ns\": %.2f, \"lost\": %.6f, \"p99_ns\": %.0f}\n", operations, busy / operations * 1e9,
	       1 - typical / busy, quantile(took, batches, 0.99) * 1e9);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		int (*batch)(void);
	} modes[] = { { "storm", storm },     { "bursts", storm }, { "pingpong", pingpong }, { "forks", forks },
		      { "threads", threads }, { "redis", redis },  { "naps", naps } };
	int (*batch)(void) = NULL;
	for (size_t i = 0; argc > 2 && i < sizeof(modes) / sizeof(*modes); i++)
		if (!strcmp(argv[1], modes[i].name))
			batch = modes[i].batch;
	need(batch && (batch != redis || argc > 3), "usage: paced MODE SECONDS [PORT]");
	if (batch == pingpong)
		start_echo();
	if (batch == redis)
		connect_all(atoi(argv[3]));

	if (!IS(argv[2], "on-demand"))
		return run(batch, atof(argv[2]), IS(argv[1], "bursts")), 0;
	for (double seconds; scanf("%lf", &seconds) == 1; fflush(stdout))
		run(batch, seconds, 0);
	return 0;
}
