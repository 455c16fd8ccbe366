// Package act is what an operator can tell hookmend to do. Each act is a plan, which changes nothing and refuses
// a request that would do harm, and is then applied. The command line builds its request from flags.
// The console builds the same request from the deliveries that a filter lists, in action.go, and applies it in the background.
package act
