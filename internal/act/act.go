// Package act is what an operator can tell hookmend to do.
package act
