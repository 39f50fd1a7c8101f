// Package bench holds the benchmarks of `make bench`, all in test files. Each benchmark is called a row, and measures Holdco
// beside a baseline. A row never fails for being slow, and sends nothing beyond the network namespace that is made for it.
package bench
