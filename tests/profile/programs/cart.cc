// Spends its time in a function with a mangled name.
#include <cstdio>

namespace shop {
template <typename Price> struct Cart {
	volatile Price sum;

	[[gnu::noinline]] void total(const char *)
	{
		for (;;)
			sum = sum ^ 1;
	}
};
}

int main()
{
	std::puts("ready");
	std::fflush(stdout);
	shop::Cart<int>().total("");
}
