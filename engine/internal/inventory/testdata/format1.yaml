# Later releases must read this file as it is, so never edit it.
# It has every field, also those that no run sets together.
apiVersion: v1
kind: ConfigMap
metadata:
  name: stateengine.app
  namespace: shop
  finalizers: [stateengine.dev/teardown]
  labels:
    applyset.kubernetes.io/id: applyset-kIHHtRtCFpuO0mAkpXiiG88WnHpvxIBk0J8MhkEUsgU-v1
  annotations:
    applyset.kubernetes.io/additional-namespaces: jobs
    applyset.kubernetes.io/contains-group-kinds: Deployment.apps,Job.batch,Namespace,Secret,Service
    applyset.kubernetes.io/tooling: stateengine/v1
    stateengine.dev/format: "1"
    stateengine.dev/owner: Shop.example.com/shop/app
data:
  inventory.json: |
    {
      "owner": "Shop.example.com/shop/app",
      "revision": "v1.5",
      "revisionOutdated": true,
      "last": {
        "number": 3,
        "time": "2026-01-02T03:04:05Z",
        "outcome": "failed",
        "digest": "run"
      },
      "hasHistory": true,
      "historyRefused": true,
      "destroyed": true,
      "hookNamespaces": [
        "shop"
      ],
      "releases": [
        {
          "name": "db",
          "namespace": "shop",
          "chart": "db-1.2.0",
          "revision": 4,
          "install": true,
          "time": "2026-01-02T03:04:05Z",
          "input": "input",
          "resolved": "resolved",
          "output": "output",
          "unseen": [
            {
              "kind": "Secret",
              "namespace": "shop",
              "name": "db"
            }
          ],
          "unserved": [
            "example.com/v1"
          ],
          "pending": true,
          "renews": true,
          "fromHelm": true
        }
      ],
      "hookSets": {
        "db:release": {
          "hooks": "hooks",
          "synced": {
            "seed": "job"
          },
          "removal": {
            "hooks": "delete-hooks",
            "refused": true,
            "objects": [
              "ServiceAccount/shop/cleaner"
            ],
            "rank": 2,
            "timeout": 60000000000
          }
        }
      },
      "steps": {
        "dns": {
          "rank": 1,
          "keep": true,
          "inputs": "inputs",
          "outputs": {
            "id": "7"
          },
          "hasSecret": true
        }
      },
      "guarded": true,
      "fate": "orphaned",
      "sources": {
        "app.yaml": 4
      },
      "members": [
        {
          "group": "apps",
          "kind": "Deployment",
          "namespace": "shop",
          "name": "web",
          "version": "v1",
          "node": "web",
          "rank": 3,
          "keep": true,
          "allowDowntime": true,
          "drain": 0,
          "deleteHooks": true,
          "controlled": true,
          "fromSecret": true,
          "helm": "shop/db",
          "adopted": true,
          "madeIn": 2,
          "inherited": [
            "app.kubernetes.io/managed-by=Helm"
          ],
          "setBy": {
            "/spec/replicas": "flagger"
          },
          "applied": "applied",
          "arrived": true,
          "arrivedAs": "arrived",
          "handover": {
            "kind": "overlap",
            "from": "old-uid",
            "selector": "app=web",
            "target": "target",
            "carried": "{\"spec\":{\"replicas\":3}}",
            "volumes": "{\"spec\":{\"volumeClaimTemplates\":[{\"metadata\":{\"name\":\"data\"}}]}}",
            "trusted": "trusted",
            "gated": true,
            "rejected": true,
            "pinned": true
          }
        },
        {
          "kind": "Secret",
          "namespace": "shop",
          "name": "db",
          "version": "v1",
          "createOnly": true,
          "random": true,
          "claims": [
            "data-db-"
          ],
          "users": [
            {
              "group": "apps",
              "kind": "Deployment",
              "namespace": "shop",
              "name": "web"
            }
          ],
          "generated": [
            "password"
          ]
        },
        {
          "kind": "Service",
          "namespace": "shop",
          "name": "web",
          "version": "v1",
          "switching": true
        },
        {
          "group": "batch",
          "kind": "Job",
          "namespace": "jobs",
          "name": "seed",
          "version": "v1",
          "finished": "finished"
        },
        {
          "kind": "Namespace",
          "name": "jobs",
          "version": "v1",
          "allowDataLoss": true,
          "shelters": [
            {
              "kind": "PersistentVolumeClaim",
              "namespace": "jobs",
              "name": "data"
            }
          ]
        }
      ],
      "changes": {
        "group/db:release": {
          "token": "token",
          "target": "target",
          "built": {
            "web": "built"
          },
          "install": true,
          "passed": [
            "beforeChange/0"
          ],
          "owed": [
            "afterChange"
          ]
        }
      },
      "drains": {
        "Deployment.apps/shop/web": "2026-01-02T03:04:05Z"
      }
    }
