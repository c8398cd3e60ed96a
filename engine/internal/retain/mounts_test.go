package retain

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/internal/table"
	"github.com/stateengine/stateengine/resource"
)

func TestAPVCThatIsNoLongerMountedIsWarnedOf(t *testing.T) {
	const (
		template = "{metadata: {name: data}}"
		files    = "{name: data, persistentVolumeClaim: {claimName: files}}"
		mount    = "volumeMounts: [{name: data, mountPath: /data}]"
	)
	db := func(templates, volumes, container string) *unstructured.Unstructured {
		return table.Object("StatefulSet", "db", "spec: {volumeClaimTemplates: ["+templates+"], template: {spec: {volumes: ["+volumes+"], containers: [{"+container+"}]}}}")
	}
	for name, c := range map[string]struct {
		live, after *unstructured.Unstructured
		want        string
	}{
		"no change":                      {db(template, "", mount), db(template, "", mount), ""},
		"a template's mount goes":        {db(template, "", mount), db(template, "", ""), "mount: data-db-*"},
		"a template's device goes":       {db(template, "", "volumeDevices: [{name: data}]"), db(template, "", ""), "mount: data-db-*"},
		"a template goes":                {db(template, "", mount), db("", "", ""), ""},
		"a template that was not in use": {db(template, "", ""), db(template, "", ""), ""},
		"a template hides a volume":      {db("", files, mount), db(template, files, mount), "mount: files"},
		"a volume's mount goes":          {db("", files, mount), db("", files, ""), "mount: files"},
		"an emptyDir takes its place":    {db("", files, mount), db("", "{name: data, emptyDir: {}}", mount), "mount: files"},
		"another PVC takes its place":    {db("", files, mount), db("", "{name: data, persistentVolumeClaim: {claimName: new}}", mount), "mount: files"},
		"the volume gets another name":   {db("", files, mount), db("", "{name: v, persistentVolumeClaim: {claimName: files}}", "volumeMounts: [{name: v}]"), ""},
		"the PVC is not known yet":       {db("", files, mount), db("", "{name: data, persistentVolumeClaim: {claimName: '"+resource.Unknown+"'}}", mount), ""},
		"an emptyDir goes":               {db("", "{name: data, emptyDir: {}}", mount), db("", "", ""), ""},
	} {
		table.Says(t, name, Unmounted(c.live, c.after), c.want)
	}
}
