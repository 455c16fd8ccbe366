// Package deploy holds the image, the chart, the plain manifest, the alert rules
// and the workflow. It has no code: its tests check them against the real programs.
package deploy
