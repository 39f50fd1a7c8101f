#include "textflag.h"

#define SYS_clock_gettime 228

// This is clock_gettime as C calls it: the clock is in DI, and SI points at the result. CLOCK_REALTIME is 0.
TEXT shiftedClock<>(SB), NOSPLIT|NOFRAME, $0
	TESTL DI, DI
	JZ    wall
	MOVQ  ·kernelClock(SB), AX
	JMP   AX

wall:
	MOVL $SYS_clock_gettime, AX
	SYSCALL
	MOVQ ·shift(SB), CX
	MOVQ (CX), CX
	ADDQ CX, (SI)
	RET

TEXT ·install(SB), NOSPLIT, $0-0
	MOVQ runtime·vdsoClockgettimeSym(SB), AX
	MOVQ AX, ·kernelClock(SB)
	LEAQ shiftedClock<>(SB), AX
	MOVQ AX, runtime·vdsoClockgettimeSym(SB)
	RET
