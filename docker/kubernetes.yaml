# Set the image and the model, then:
#   kubectl create secret generic beamd --from-literal BEAMD_API_KEY="$(openssl rand -hex 24)"
#   kubectl apply -f docker/kubernetes.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: beamd
spec:
  # The autoscaler sets the number of replicas.
  selector:
    matchLabels:
      app.kubernetes.io/name: beamd
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: beamd
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60 # longer than the drain timeout
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: beamd
      containers:
        - name: beamd
          image: registry.example/beamd:0.1.0
          # With a commit, every pod gets the same weights, whenever it starts.
          args: [serve, google-t5/t5-small@df1b051c49625cf57a3d0d8d3863ed4d13564fe4]
          env:
            # Unlike an empty variable, an empty file of keys stops the server from starting.
            - name: BEAMD_API_KEY_FILE
              value: /secret/keys
            # A stopping pod gets requests until every node has heard that it is going.
            - name: BEAMD_DRAIN_DELAY
              value: "10"
            - name: BEAMD_DRAIN_TIMEOUT
              value: "55"
          envFrom:
            # For HF_TOKEN.
            - secretRef:
                name: beamd
          ports:
            - name: http
              containerPort: 8000
          # The threads and the memory budget follow these limits.
          resources:
            limits:
              cpu: "2"
              memory: 2Gi
          # The port opens before the models load, so a long download does not fail this probe.
          livenessProbe:
            httpGet:
              path: /v2/health/live
              port: http
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /v2/health/ready
              port: http
            periodSeconds: 2
            timeoutSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: cache
              mountPath: /cache
            - name: secret
              mountPath: /secret
              readOnly: true
      volumes:
        - name: cache
          emptyDir: {}
        - name: secret
          secret:
            secretName: beamd
            items:
              - key: BEAMD_API_KEY
                path: keys
---
apiVersion: v1
kind: Service
metadata:
  name: beamd
spec:
  selector:
    app.kubernetes.io/name: beamd
  ports:
    - name: http
      port: 8000
      targetPort: http
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: beamd
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: beamd
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 70
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: beamd
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: beamd
