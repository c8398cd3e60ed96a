package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stateengine/stateengine/internal/budget"
)

const (
	foreignSecrets = 10_000
	// smallGraph has enough Secrets for the engine to list them.
	smallGraph = 20
	// foreignMark fills whole groups of base64, so it has one spelling at the start of a value.
	foreignMark = "not-the-graph's!!!"
)

// secrets measures a small graph in an empty namespace, and in one crowded with others' Secrets.
func (l *lab) secrets(ctx context.Context) (*section, error) {
	n := foreignSecrets / l.shrink
	var places [2]job
	for i := range places {
		var err error
		if places[i], err = l.newJob(ctx, budget.Objects(smallGraph)); err != nil {
			return nil, err
		}
	}
	if err := l.crowd(ctx, places[1].namespace, n); err != nil {
		return nil, err
	}
	// JSON has a value in base64, and protobuf as it is.
	sought := [][]byte{[]byte(foreignMark), []byte(base64.StdEncoding.EncodeToString([]byte(foreignMark)))}
	works := [2]string{"First apply", "Unchanged"}
	var results [len(works)][len(places)]series
	for range l.runs {
		for place, j := range places {
			for work := range works {
				one, err := l.applyJob(ctx, l.far, ours, j, sought...)
				if err != nil {
					return nil, err
				}
				results[work][place] = append(results[work][place], one)
			}
			if _, err := l.succeed(ctx, l.near, ours, ourArgs("destroy", j)); err != nil {
				return nil, err
			}
		}
	}
	s := &section{}
	s.costs(fmt.Sprintf("A graph of %d objects", smallGraph))
	for work, title := range works {
		empty, crowded := results[work][0], results[work][1]
		s.cost(title+", in an empty namespace", empty)
		s.cost(title+", among "+count(n)+" foreign Secrets", crowded)
		s.within(title+": at most %g× the time in an empty namespace", 2, crowded.wall(), empty.wall())
	}
	matches := slices.Concat(results[0][1], results[1][1]).worst().Matches
	s.target("No response holds a foreign Secret's body", count(matches), matches == 0)
	return s, nil
}

func (l *lab) crowd(ctx context.Context, namespace string, n int) error {
	progress("creating %s Secrets", count(n))
	creates, ctx := errgroup.WithContext(ctx)
	creates.SetLimit(16)
	for i := range n {
		creates.Go(func() error {
			return l.client.Create(ctx, &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("foreign-", i)},
				Data:       map[string][]byte{"key": []byte(foreignMark + strings.Repeat("x", 1000))},
			})
		})
	}
	return creates.Wait()
}
