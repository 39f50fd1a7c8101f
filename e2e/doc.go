// Package e2e holds only tests, which run the built programs from outside, as users do. They read what a user can see: exit
// statuses, output, JSON and HTTP. Tests that need root, more programs or a long time have the build tag "full". The shared helpers
// start in machine_test.go (commands), daemon_test.go (nodes) and firms_test.go (firms).
package e2e
