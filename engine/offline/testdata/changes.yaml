# Each change is a merge patch, tried on a copy of the object of its own.
# NAME stands for that copy's name.
- object:
    apiVersion: apps/v1
    kind: Deployment
    spec:
      replicas: 0
      selector: &selector {matchLabels: {app: NAME}}
      template: &template
        metadata: {labels: {app: NAME, tier: web}}
        spec:
          nodeSelector: {nowhere: "true"}
          serviceAccountName: default
          initContainers: [{name: init, image: registry.example:5000/init}]
          containers:
            - name: app
              image: app:1
              ports: [{containerPort: 80}]
              env:
                - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
                - {name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
              resources: {limits: {cpu: 0.5, memory: 1024Mi}}
              readinessProbe: {httpGet: {port: 80}}
              livenessProbe: {grpc: {port: 81}}
              lifecycle: {preStop: {httpGet: {port: 80}}}
          volumes:
            - {name: a, configMap: {name: a}}
            - {name: b, secret: {secretName: b}}
            - {name: c, projected: {sources: [{serviceAccountToken: {path: t}}, {downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}}]}}
            - {name: d}
  immutable:
    - &reselect {spec: {selector: {matchLabels: {tier: web}}}}
  mutable:
    - {spec: {replicas: 2}}
    - {spec: {strategy: {type: Recreate}}}
    - {spec: {template: {spec: {initContainers: null, volumes: null}}}}
    - &reimage {spec: {template: {spec: {containers: [{name: app, image: "app:2"}]}}}}
  invalid:
    - {spec: {replicas: -1, selector: {matchLabels: {tier: web}}}}
    - {spec: {selector: {matchLabels: {tier: db}}}}
    - {spec: {replica: 1}}
- object: {apiVersion: apps/v1, kind: ReplicaSet, spec: {replicas: 0, selector: *selector, template: *template}}
  immutable: [*reselect]
  mutable: [*reimage]
- object: {apiVersion: apps/v1, kind: DaemonSet, spec: {selector: *selector, template: *template}}
  immutable: [*reselect]
  mutable: [*reimage]
- object:
    apiVersion: apps/v1
    kind: StatefulSet
    spec:
      replicas: 0
      serviceName: a
      selector: *selector
      template: *template
      volumeClaimTemplates: [{metadata: {name: data}, spec: &claim {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}}]
  immutable:
    - *reselect
    - {spec: {serviceName: b}}
    - {spec: {podManagementPolicy: Parallel}}
    - {spec: {volumeClaimTemplates: [{metadata: {name: other}, spec: *claim}]}}
  mutable:
    - *reimage
    - {spec: {minReadySeconds: 3, podManagementPolicy: OrderedReady}}
    - {spec: {updateStrategy: {type: OnDelete}}}
- object:
    apiVersion: batch/v1
    kind: Job
    spec: {template: &once {spec: {restartPolicy: Never, containers: [{name: app, image: "app:1"}]}}}
  immutable:
    - *reimage
    - &reschedule {spec: {template: {spec: {nodeSelector: {disk: ssd}}}}}
    - {spec: {completions: 2}}
    - {spec: {completionMode: Indexed}}
    - {spec: {managedBy: example.com/queue}}
    - {spec: {podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}, podReplacementPolicy: Failed}}
  mutable:
    - {spec: {ttlSecondsAfterFinished: 9000}}
- object:
    apiVersion: batch/v1
    kind: Job
    spec:
      suspend: true
      completionMode: Indexed
      completions: 2
      parallelism: 2
      manualSelector: true
      selector: *selector
      template: {metadata: {labels: {app: NAME, tier: web}}, spec: {restartPolicy: Never, containers: [{name: app, image: "app:1"}]}}
  immutable:
    - *reselect
    - *reimage
    - {spec: {backoffLimitPerIndex: 1}}
    - {spec: {successPolicy: {rules: [{succeededCount: 1}]}}}
  mutable:
    - *reschedule
    - {spec: {completions: 3, parallelism: 3}}
- object: {apiVersion: batch/v1, kind: CronJob, spec: {schedule: "0 0 30 2 *", jobTemplate: {spec: {template: *once}}}}
  mutable:
    - {spec: {jobTemplate: {spec: {completions: 2}}}}
- object: {apiVersion: v1, kind: Pod, spec: {containers: [{name: app, image: "app:1", resources: {limits: {cpu: 100m}}}]}}
  immutable:
    - {spec: {containers: [{name: app, image: "app:1", resources: {limits: {cpu: 100m}}, env: [{name: A, value: b}]}]}}
  mutable:
    - {spec: {containers: [{name: app, image: "app:2", resources: {limits: {cpu: 100m}}}]}}
    - &relabel {metadata: {labels: {team: a}}}
- object: {apiVersion: v1, kind: Service, spec: {ports: [{name: http, port: 80}]}}
  immutable:
    - {spec: {clusterIP: None}}
  mutable:
    - {spec: {ports: [{name: http, port: 80, targetPort: 8080}]}}
    - {spec: {sessionAffinity: ClientIP}}
    - {spec: {type: ExternalName, externalName: db.example}}
- object: {apiVersion: v1, kind: Service, spec: {clusterIP: None, ports: [{port: 80}]}}
  immutable:
    - {spec: {clusterIP: null}}
  mutable: [*relabel]
- object: {apiVersion: v1, kind: Service, spec: {type: LoadBalancer, loadBalancerClass: example.com/a, ports: [{port: 80}]}}
  immutable:
    - {spec: {loadBalancerClass: example.com/b}}
  mutable:
    - {spec: {type: ClusterIP, loadBalancerClass: null}}
    - *relabel
- object: {apiVersion: v1, kind: ConfigMap, immutable: true, data: {a: b}}
  immutable: [{data: {a: c}}, {binaryData: {b: YQ==}}, {immutable: false}]
  mutable: [*relabel]
- object: {apiVersion: v1, kind: ConfigMap, data: {a: b, c: d}}
  mutable: [{data: {a: null}}, {immutable: true, data: {a: c}}]
- object: {apiVersion: v1, kind: Secret, immutable: true, stringData: {a: first-secret}}
  immutable: [{stringData: {a: second-secret}}, {immutable: null}]
- object: {apiVersion: v1, kind: Secret, stringData: {a: first-secret}}
  immutable: [{type: example.com/token}]
  mutable: [{stringData: {a: second-secret}}, {type: Opaque, metadata: {labels: {team: a}}}]
- object: {apiVersion: v1, kind: PersistentVolumeClaim, spec: {storageClassName: standard, <<: *claim}}
  immutable:
    - {spec: {accessModes: [ReadWriteMany]}}
    - {spec: {volumeMode: Block}}
    - {spec: {selector: {matchLabels: {a: b}}}}
    - {spec: {storageClassName: other}}
    - {spec: {resources: {requests: {storage: 1Gi}}}}
  mutable:
    - {spec: {resources: {requests: {storage: 3Gi}}}}
- object: {apiVersion: v1, kind: PersistentVolumeClaim, spec: {storageClassName: "", volumeName: a, <<: *claim}}
  neverReady: true
  immutable:
    - {spec: {volumeName: b}}
- object: {apiVersion: v1, kind: PersistentVolume, spec: {<<: &volume {capacity: {storage: 1Gi}, accessModes: [ReadOnlyMany], storageClassName: manual}, csi: {driver: example.com, volumeHandle: a}}}
  immutable: [{spec: {csi: {volumeHandle: b}}}, {spec: {volumeMode: Block}}]
  mutable: [{spec: {capacity: {storage: 2Gi}}}]
- object: {apiVersion: v1, kind: PersistentVolume, spec: {<<: *volume, nfs: {server: nfs.example, path: /a}}}
  immutable: [{spec: {nfs: {path: /b}}}]
- object: {apiVersion: v1, kind: PersistentVolume, spec: {<<: *volume, hostPath: {path: /mnt/a}}}
  immutable: [{spec: {hostPath: {path: /mnt/b}}}]
- object:
    apiVersion: v1
    kind: PersistentVolume
    spec:
      <<: *volume
      local: {path: /mnt/a}
      nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}
  immutable: [{spec: {local: {path: /mnt/b}}}]
- object: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {kind: Role, name: a}, subjects: [{kind: User, name: a}]}
  immutable: [{roleRef: {name: b}}]
  mutable: [{subjects: [{kind: Group, name: b}]}]
- object: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, roleRef: {kind: ClusterRole, name: a}, subjects: [{kind: ServiceAccount, name: a, namespace: b}]}
  immutable: [{roleRef: {name: b}}]
  mutable: [{subjects: null}]
- object: {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/a}
  immutable: [{provisioner: example.com/b}, {parameters: {a: b}}, {reclaimPolicy: Retain}, {volumeBindingMode: WaitForFirstConsumer}]
  mutable: [{allowVolumeExpansion: true, reclaimPolicy: Delete}]
- object: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, value: 1}
  immutable: [{value: 2}, {preemptionPolicy: Never}]
  mutable: [{description: low}]
- object:
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: things.NAME.example}
    spec:
      group: NAME.example
      scope: Namespaced
      names: {kind: Thing, plural: things}
      versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
  immutable: [{spec: {scope: Cluster}}, {spec: {names: {kind: Other}}}]
  mutable: [{spec: {names: {categories: [stuff]}}}]
- object: {apiVersion: storage.k8s.io/v1, kind: CSIDriver, spec: {podInfoOnMount: true}}
  immutable: [{spec: {attachRequired: false}}, {spec: {volumeLifecycleModes: [Ephemeral]}}]
  mutable: [{spec: {podInfoOnMount: false}}]
- object: {apiVersion: networking.k8s.io/v1, kind: IngressClass, spec: {controller: example.com/a}}
  immutable: [{spec: {controller: example.com/b}}]
  mutable: [{spec: {parameters: {kind: Settings, name: a}}}]
- object: {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, ports: [{port: 80}]}
  immutable: [{addressType: IPv6}]
  mutable: [{ports: [{port: 81}]}]
- object: {apiVersion: node.k8s.io/v1, kind: RuntimeClass, handler: a}
  immutable: [{handler: b}]
  mutable: [{scheduling: {nodeSelector: {a: b}}}]
- object: {apiVersion: v1, kind: ResourceQuota, spec: {hard: {pods: "500"}, scopes: [Terminating]}}
  immutable: [{spec: {scopes: [BestEffort]}}]
  mutable: [{spec: {hard: {pods: "600"}}}]

# These kinds have no immutable field, and are here for their defaults.
- object: {apiVersion: v1, kind: Namespace}
  mutable: [*relabel]
- object: {apiVersion: v1, kind: LimitRange, metadata: {namespace: kube-public}, spec: {limits: [{type: Container, max: {cpu: 2}}]}}
  mutable: [*relabel]
- object: {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: *selector, egress: [{ports: [{port: 53}]}]}}
  mutable: [*relabel]
- object:
    apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: none}, behavior: {scaleDown: {stabilizationWindowSeconds: 60}}}
  neverReady: true
  mutable: [{spec: {maxReplicas: 4}}]
- object:
    apiVersion: admissionregistration.k8s.io/v1
    kind: MutatingWebhookConfiguration
    webhooks:
      - name: a.unserved.example
        sideEffects: None
        admissionReviewVersions: [v1]
        clientConfig: {service: {namespace: none, name: none}}
        rules: &rules [{apiGroups: [unserved.example], apiVersions: [v1], resources: [things], operations: [CREATE]}]
  mutable: [*relabel]
- object:
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    spec: {matchConstraints: {resourceRules: *rules}, validations: [{expression: "true"}]}
  mutable: [*relabel]
