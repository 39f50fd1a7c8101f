package kvmhost

func readTSC() uint64
