// wild N: N short processes, each making three getppid calls, one of number 900 and four of impossible numbers.
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	static const long numbers[] = { SYS_getppid, SYS_getppid, SYS_getppid, 900, -1, -4096, 65536, 0x3fffffff };

	for (long left = argc > 1 ? atol(argv[1]) : 0; left > 0; left--) {
		pid_t child = fork();
		if (child == 0) {
			for (size_t i = 0; i < sizeof(numbers) / sizeof(*numbers); i++)
				syscall(numbers[i]);
			_exit(0);
		}
		if (child < 0 || waitpid(child, NULL, 0) < 0)
			return 1;
	}
	return 0;
}
