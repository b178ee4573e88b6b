# Trains the MLP example on a ps task and two workers, with no operator. It needs shared.yaml, and Kubernetes 1.31 or later.
# To change the cluster's size, change a job's completions and parallelism, and the list in TF_CONFIG.
# This is one List so that the two jobs can share their pod, by a YAML anchor.
apiVersion: v1
kind: List
items:
  # Gives each pod the name JOB-INDEX.dtf.
  - apiVersion: v1
    kind: Service
    metadata:
      name: dtf
    spec:
      clusterIP: None
      publishNotReadyAddresses: true # a task listens on its own name, so that must resolve first
      selector:
        app.kubernetes.io/name: dtf
      ports:
        - {name: dtf, port: 2222}

  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: dtf-worker
    spec:
      completionMode: Indexed
      completions: 2
      parallelism: 2
      successPolicy: # worker 0 speaks for the run, even if another was away at its end
        rules:
          - succeededIndexes: "0"
      backoffLimit: 20
      podFailurePolicy: &failures
        rules:
          - action: Ignore # an eviction, or SIGTERM: the run has saved, and goes on in new pods
            onPodConditions: [{type: DisruptionTarget, status: "True"}]
          - action: Ignore
            onExitCodes: {operator: In, values: [143]}
          - action: FailJob # a retry would fail too
            onExitCodes: {operator: In, values: [1, 2]}
      template:
        metadata:
          labels: {app.kubernetes.io/name: dtf, app.kubernetes.io/component: worker}
        spec: &pod
          subdomain: dtf
          restartPolicy: Never
          terminationGracePeriodSeconds: 60 # longer than --grace
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10000
            fsGroup: 10000
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: dtf
              image: dtf # built from contrib/docker/Dockerfile
              imagePullPolicy: IfNotPresent
              command: [dtf-run]
              args:
                - /usr/local/share/dtf/examples/mlp/graph.json
                - --data-dir=/usr/share/datasets/fashion-mnist
                - --cluster=tf_config
                - --checkpoint-dir=/shared/checkpoints
                - --checkpoint-every=500
                - --keep=3
                - --cache-dir=/cache
                - --timeout=10m # for a pod to be scheduled, and to pull its image
                - --grace=50
                - --json
              env:
                - name: DTF_TOKEN
                  valueFrom:
                    secretKeyRef: {name: dtf-token, key: token}
                - name: TYPE
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.labels['app.kubernetes.io/component']
                - name: INDEX
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
                - name: TF_CONFIG
                  value: >-
                    {"cluster": {"ps": ["dtf-ps-0.dtf:2222"],
                    "worker": ["dtf-worker-0.dtf:2222", "dtf-worker-1.dtf:2222"]},
                    "task": {"type": "$(TYPE)", "index": $(INDEX)}}
              ports:
                - {name: dtf, containerPort: 2222}
              startupProbe:
                httpGet: &health {path: /healthz, port: dtf}
                periodSeconds: 2
                failureThreshold: 300
              readinessProbe:
                httpGet: *health
                timeoutSeconds: 5
              livenessProbe:
                httpGet: *health
                timeoutSeconds: 10
                failureThreshold: 6
              resources: # dtf starts a thread for each CPU of the limit
                limits: {cpu: "1", memory: 512Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: shared, mountPath: /shared}
                - {name: cache, mountPath: /cache}
          volumes:
            - name: shared
              persistentVolumeClaim: {claimName: dtf-shared}
            - name: cache
              emptyDir: {}

  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: dtf-ps
    spec:
      completionMode: Indexed
      completions: 1
      parallelism: 1
      backoffLimit: 20
      podFailurePolicy: *failures
      template:
        metadata:
          labels: {app.kubernetes.io/name: dtf, app.kubernetes.io/component: ps}
        spec: *pod
