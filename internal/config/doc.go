// Package config turns the configuration file, variables and flags into validated receivers and destinations.
//
// Each setting is defined once, as a pflag.Flag with a few traits. Its name is its flag, its key in the file and,
// with a prefix, its variable. The order of precedence is: flag, the receiver's own key, defaults, variable, built-in default.
package config
