package main

import "holdco/office/guest/kubenode"

func init() { commands[kubenode.Command] = kubenode.Main }
