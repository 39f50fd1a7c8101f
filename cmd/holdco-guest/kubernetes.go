package main

import (
	"holdco/office/guest/kubenode"
	"holdco/office/guestcmd"
)

func init() { commands[guestcmd.Kubernetes] = kubenode.Main }
