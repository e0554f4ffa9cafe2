# Set the image, then: kubectl apply -f docker/kserve.yaml
# An InferenceService picks a runtime by name, and KServe puts its storageUri at /mnt/models:
#
#   predictor:
#     model:
#       runtime: beamd
#       modelFormat: {name: onnx}
#       protocolVersion: v2
#       storageUri: s3://bucket/repository

# For a repository: NAME/1/model.onnx, as Triton has it.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: beamd
spec:
  annotations:
    prometheus.kserve.io/port: "8080"
    prometheus.kserve.io/path: /metrics
  supportedModelFormats:
    - name: onnx
      version: "1"
    - name: triton
      version: "2"
  protocolVersions: [v2]
  containers:
    - name: kserve-container
      image: registry.example/beamd:0.1.0
      args: [serve, --model-repository=/mnt/models, --port=8080]
      ports:
        - containerPort: 8080
      # The threads and the memory budget follow these limits.
      resources:
        requests:
          cpu: "2"
          memory: 2Gi
        limits:
          cpu: "2"
          memory: 2Gi
      # The port opens before the models load, so KServe's own probe would pass too soon.
      readinessProbe:
        httpGet:
          path: /v2/health/ready
          port: 8080
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
        seccompProfile:
          type: RuntimeDefault
