# Every field of stateengine.dev/v1. Later releases must read this file as it
# is, and make of it what graph.golden says: add files, and change none.
apiVersion: stateengine.dev/v1
kind: Graph
metadata:
  name: shop-${{ vars.stage }}
  namespace: shop
x-container: &container {name: app, image: "registry.example/app:${{ vars.tag }}"}
x-run: &run [{command: [./notify, "${{ graph.name }}", 010], timeout: 10s}]
x-ask: &ask [{expression: "true", when: vars.stage == "live"}]
spec:
  vars:
    stage: live
    tag: "1.10"
    replicas: 2
    debug: false
    regions: [eu, us]
    owner: null
  nodes:
    - id: license
      ref: {apiVersion: v1, kind: Secret, name: license, namespace: licenses}
    - id: legacy
      state: absent
      ref: {apiVersion: batch/v1, kind: CronJob, name: sweeper}
    - id: db
      file: db.yaml
      state: recreate-aware
      rollOnChange: true
      handover: roll
      adopt: true
      timeout: 10m
      patch: {metadata: {labels: {owner: "${{ vars.owner }}"}}}
      overrides:
        - {kind: Secret, name: db-password, namespace: shop, state: create-only, keep: true}
        - kind: StatefulSet
          allowDataLoss: true
          ignore: /spec/replicas
          patch: [{op: add, path: /spec/minReadySeconds, value: 5}]
    - id: region
      forEach: ${{ vars.regions }}
      object:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "region-${{ each.key }}"}
        data:
          ${{ each.value }}: ${{ string(each.index) }}
          host: ${{ nodes.db.Service.db.spec.clusterIP }}
          literal: $${{ as written }}
    - id: debug
      when: vars.debug
      wait: false
      object: {apiVersion: v1, kind: Pod, metadata: {name: debug}, spec: {containers: [*container]}}
    - id: web
      state: recreate-aware
      recreateOn: change
      dependsOn: [license, "region[eu]", debug]
      when: ${{ "key" in nodes.license.data }}
      wait: false
      ignore: [/spec/replicas, /metadata/annotations/*]
      readyWhen: live.status.readyReplicas > 0
      failWhen: ${{ live.status.unavailableReplicas > vars.replicas }}
      hooks:
        beforeChange:
          - job: {file: migrate.yaml, patch: {spec: {template: {spec: {containers: [*container]}}}}}
        afterChange:
          - when: ${{ !vars.debug }}
            job:
              object:
                apiVersion: batch/v1
                kind: Job
                metadata: {name: smoke}
                spec: {template: {spec: {restartPolicy: Never, containers: [*container]}}}
        shouldCreate: *ask
        beforeCreate: *run
        afterCreate: *run
        shouldUpdate: [{expression: live.spec.replicas <= desired.spec.replicas, message: it would shrink}]
        beforeUpdate: *run
        afterUpdate: *run
        shouldRecreate: *ask
        beforeRecreate: *run
        afterRecreate: *run
        shouldDelete: *ask
        beforeDelete: *run
        afterDelete: *run
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          replicas: ${{ vars.replicas }}
          selector: {matchLabels: &web {app: web}}
          template:
            metadata: {labels: {<<: *web, stage: "${{ vars.stage }}"}}
            spec: {containers: [*container]}
