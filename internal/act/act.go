// Package act is what an operator can tell hookmend to do. Each act is written once, and checks its whole request before it changes anything.
// The command line builds the request from flags. The console lists the targets of a filter and asks, in action.go,
// and then hands them to the same act in the background.
package act
