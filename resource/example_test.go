package resource_test

import (
	"fmt"

	"github.com/stateengine/stateengine/resource"
)

func ExampleParseState() {
	fmt.Println(resource.ParseState("Create-Only"))
	_, err := resource.ParseState("gone")
	fmt.Println(err)
	// Output:
	// create-only <nil>
	// unknown state "gone": use present, recreate-aware, create-only, exists or absent
}

func ExampleID_String() {
	fmt.Println(resource.ID{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web"})
	fmt.Println(resource.ID{Kind: "ClusterRole", Name: "odd\x1b[2J"})
	// Output:
	// Deployment shop/web
	// ClusterRole odd\x1b[2J
}
