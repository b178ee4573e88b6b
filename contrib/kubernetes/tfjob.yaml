# Trains the MLP example under Kubeflow's training operator, which sets TF_CONFIG and makes the services.
# It needs shared.yaml.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: dtf
spec:
  runPolicy:
    backoffLimit: 20
    cleanPodPolicy: None # every replica ends by itself, the evaluator only after the chief
  tfReplicaSpecs:
    Chief: &replica
      replicas: 1
      restartPolicy: ExitCode # 1 and 2 are final; 200, and a signal's code, start the pod again
      template:
        spec:
          terminationGracePeriodSeconds: 60 # longer than --grace
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10000
            fsGroup: 10000
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: tensorflow # the operator sets TF_CONFIG in no other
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
              ports:
                - {name: tfjob-port, containerPort: 2222}
              # No probes: a task listens on its own name, which may not resolve until its pod is ready.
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
    PS: *replica
    Evaluator: *replica
    Worker:
      <<: *replica
      replicas: 2
