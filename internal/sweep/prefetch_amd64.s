#include "textflag.h"

// func prefetch(tags *uint64, digests *digest)
TEXT ·prefetch(SB), NOSPLIT, $0-16
	MOVQ       tags+0(FP), AX
	MOVQ       digests+8(FP), BX
	PREFETCHT0 (AX)
	PREFETCHT0 (BX)
	RET
