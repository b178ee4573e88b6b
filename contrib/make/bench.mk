# contrib/bench/run builds its probe itself, for the CPU at hand. This has it linted and formatted.
SOURCES += contrib/bench/limits.c
