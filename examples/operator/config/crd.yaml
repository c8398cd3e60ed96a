apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: monitoredservices.example.stateengine.dev
spec:
  group: example.stateengine.dev
  scope: Namespaced
  names: {kind: MonitoredService, plural: monitoredservices}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Size, type: integer, jsonPath: .spec.size}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          description: A web service whose configuration is kept at a URL.
          type: object
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                # It becomes the name of a Service, and part of the graph's.
                name: {type: string, maxLength: 40, pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$'}
            spec:
              type: object
              required: [size, image, configURL]
              properties:
                size: {description: The number of pods., type: integer, format: int32, minimum: 0}
                image: {description: The image of the pods., type: string, minLength: 1}
                configURL:
                  description: Where to fetch the text that the pods find in /etc/app/config.
                  type: string
                  pattern: '^https?://'
                podLabels:
                  description: More labels by which the pods are selected.
                  type: object
                  additionalProperties: {type: string}
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                pods: {type: array, items: {type: string}}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
