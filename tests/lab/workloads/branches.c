// Loops for hardware counters: branches predictable|random|counted ROUNDS
//
// It prints "ready" and reads a line first. A round of `counted` is exactly two instructions.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void counted(unsigned long rounds)
{
#ifdef __aarch64__
	__asm__ volatile("1: subs %0, %0, #1; b.ne 1b" : "+r"(rounds) : : "cc");
#else
	__asm__ volatile("1: dec %0; jnz 1b" : "+r"(rounds) : : "cc");
#endif
}

static void branch(unsigned long rounds, unsigned long mask)
{
	for (unsigned long state = 88172645463325252; rounds--;) {
		state ^= state << 13;
		state ^= state >> 7;
		state ^= state << 17;
		// The compiler cannot turn a volatile statement into a conditional move.
		if (state & mask)
			__asm__ volatile("nop");
		__asm__ volatile("" : "+r"(state), "+r"(mask));
	}
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	puts("ready");
	fflush(stdout);
	getchar();
	if (!strcmp(argv[1], "counted"))
		counted(atol(argv[2]));
	else
		branch(atol(argv[2]), !strcmp(argv[1], "random"));
	return 0;
}
