package main

import "holdco/office/kubenode"

func init() { commands[kubenode.Command] = kubenode.Main }
