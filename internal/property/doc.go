// Package property tests the engine on seeded random input. It has only tests.
//
// Each seed is a subtest, so -run repeats one. A seed fixes the graphs and the
// edits, but not which of the concurrent requests a fault strikes. The flags
// -seeds and -first-seed choose the seeds; make test-long runs many.
package property
