# A web shop with a database, which uses all five desired states.
#
#   stateengine apply -f shop.yaml
#   stateengine apply -f shop.yaml --var-file upgrade.yaml
#
# The shop's own image is made up, so apply it to a sandbox.
apiVersion: stateengine.dev/v1
kind: Graph
metadata: {name: shop, namespace: shop}
spec:
  vars:
    tag: "1.4"
    selector: {app: web}
  nodes:
    # Created if it is missing, and then never changed or deleted.
    - id: namespace
      state: exists
      object: {apiVersion: v1, kind: Namespace, metadata: {name: shop}}

    # The password is only a first value: once rotated, it is left alone.
    - id: db
      file: db.yaml
      overrides: [{kind: Secret, name: db-password, state: create-only}]

    - id: settings
      state: present
      object:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: settings}
        data: {CURRENCY: EUR, DB_HOST: db, DB_NAME: shop}

    # A selector cannot be updated. When it changes, the old pods go on
    # serving until the new ones are ready.
    - id: web
      state: recreate-aware
      dependsOn: [db]
      timeout: 2m
      rollOnChange: true
      hooks:
        beforeChange:
          - job:
              object:
                apiVersion: batch/v1
                kind: Job
                metadata: {name: migrate}
                spec:
                  backoffLimit: 1
                  template:
                    spec:
                      restartPolicy: Never
                      containers:
                        - name: migrate
                          image: registry.example/shop/web:${{ vars.tag }}
                          args: [migrate]
                          envFrom:
                            - configMapRef: {name: settings}
                            - secretRef: {name: db-password}
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          replicas: 3
          selector:
            matchLabels: ${{ vars.selector }}
          template:
            metadata:
              labels: ${{ vars.selector }}
            spec:
              containers:
                - name: web
                  image: registry.example/shop/web:${{ vars.tag }}
                  ports: [{name: http, containerPort: 8080}]
                  readinessProbe:
                    httpGet: {path: /healthz, port: http}
                  envFrom:
                    - configMapRef: {name: settings}
                    - secretRef: {name: db-password}

    - id: web-service
      object:
        apiVersion: v1
        kind: Service
        metadata: {name: web}
        spec:
          selector: ${{ vars.selector }}
          ports: [{name: http, port: 80, targetPort: http}]

    # The web pods now expire carts themselves. Where this job is still
    # installed, it is deleted once they are ready.
    - id: cart-sweeper
      state: absent
      dependsOn: [web]
      ref: {apiVersion: batch/v1, kind: CronJob, name: cart-sweeper}
