package tsc

func readTSC() uint64
