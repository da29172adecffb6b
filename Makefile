# The short commands. CMake does the building.

.PHONY: all test clean

all:
	@cmake -S . -B build -G Ninja -DANEKIT_BUILD_TESTS=ON --log-level=WARNING
	@cmake --build build -j2

test: all
	@ctest --test-dir build --output-on-failure

clean:
	rm -rf build
