package main

import "holdco/agent/driver/qemu"

func init() { commands[qemu.RelayCommand] = qemu.RelayMain }
