AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Turnlane, a durable AI-agent runtime with nothing always on.

Parameters:
  AlarmTopicArn:
    Type: String
    Default: ""
    AllowedPattern: ^(arn:[\w-]+:sns:.+)?$
    Description: An SNS topic that hears of alarms. Without one they show only in CloudWatch.
  StreamConcurrency:
    Type: Number
    Default: 0
    MinValue: 0
    Description: Concurrency to reserve for the stream function. With 0, waiting clients get 40% of the account's.
  TriggerSenders:
    Type: CommaDelimitedList
    Default: ""
    Description: ARNs of the only roles that may send to the trigger queue. Without any, the account's IAM decides.
  WorkerMemory:
    Type: Number
    Default: 1024
    MinValue: 768 # Reading a document may take 512 of them.
    MaxValue: 10240
    Description: The worker's megabytes. Its share of a CPU, and most of a turn's bill, are in proportion.
  WorkerPolicyArn:
    Type: String
    Default: ""
    Description: One more managed policy for the worker, for Python tools and graphs that call AWS themselves.
  SubnetIds:
    Type: CommaDelimitedList
    Default: ""
    Description: Private subnets for the worker, with a route to AWS and your providers. Without any it joins no VPC.
  SecurityGroupIds:
    Type: CommaDelimitedList
    Default: ""
    Description: The worker's security groups in those subnets.
  SnapStart:
    Type: String
    Default: Disabled
    AllowedValues: [Disabled, Enabled]
    Description: Starts the worker from a snapshot, which is billed while idle.
  Tracing:
    Type: String
    Default: Disabled
    AllowedValues: [Disabled, Active]
    Description: Sends traces to X-Ray.
  Dashboard:
    Type: String
    Default: Disabled
    AllowedValues: [Disabled, Enabled]
    Description: Adds a CloudWatch dashboard, which may be billed while idle.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 7, 14, 30, 60, 90, 180, 365, 731, 1827, 3653]
  RunWorkflow:
    Type: String
    Default: Express
    AllowedValues: [Express, Standard]
    Description: The kind of workflow that a run or a conversation's deletion starts on. Standard costs more, and keeps every execution's history.
  RecheckSeconds:
    Type: Number
    Default: 60
    MinValue: 1
    Description: How long unfinished work is left alone before the sweeper looks at it.
  WebAdapterVersion:
    Type: Number
    Default: 27
    Description: Version of the public Lambda Web Adapter layer that the stream function runs behind.

Conditions:
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]
  CapsStreams: !Not [!Equals [!Ref StreamConcurrency, "0"]]
  HasTriggerSenders: !Not [!Equals [!Join ["", !Ref TriggerSenders], ""]]
  HasWorkerPolicy: !Not [!Equals [!Ref WorkerPolicyArn, ""]]
  InVpc: !Not [!Equals [!Join ["", !Ref SubnetIds], ""]]
  UsesSnapStart: !Equals [!Ref SnapStart, Enabled]
  Traced: !Equals [!Ref Tracing, Active]
  UnderSamLocal: !Equals [!Ref AWS::StackName, local]
  HasDashboard: !Equals [!Ref Dashboard, Enabled]

Globals:
  Function:
    Runtime: python3.13
    Architectures: [arm64]
    Handler: handler.handler
    MemorySize: 512
    Timeout: 29
    # Settlement wakes the mailbox, which starts the next run. Turnlane bounds that loop itself.
    RecursiveLoop: Allow
    Layers: [!Ref RuntimeLayer, !Ref AgentsLayer]
    LoggingConfig: {LogGroup: !Ref Logs}
    Tracing: !Ref Tracing
    Environment:
      Variables:
        # `sam local invoke --env-vars` can only set a variable that is declared.
        AWS_ENDPOINT_URL: !If [UnderSamLocal, "", !Ref AWS::NoValue]
        TURNLANE_STACK: !Ref AWS::StackName
        TURNLANE_CONFIG: /opt/agents/turnlane.yaml
        TURNLANE_TABLE: !Ref Table
        TURNLANE_BUCKET: !Ref Bucket
        TURNLANE_MAILBOX_URL: !Ref MailboxQueue
        TURNLANE_EVENT_BUS: !Ref OutcomeBus
        TURNLANE_RECHECK_SECONDS: !Ref RecheckSeconds
        TURNLANE_RUN_WORKFLOW: !Ref RunWorkflow
        TURNLANE_SOCKET_ENDPOINT: !Sub https://${SocketApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}/v
        TURNLANE_SOCKET_URL: !Sub wss://${SocketApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}/v
        # Spelled out, because the machines refer to the functions and a !Ref would be a cycle.
        TURNLANE_RUN_MACHINE: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-run
        TURNLANE_EXPRESS_MACHINE: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-express
        TURNLANE_TIMER_MACHINE: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-timer
        TURNLANE_DELETION_MACHINE: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-deletion
        TURNLANE_EXPRESS_DELETION_MACHINE: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-del-express
        TURNLANE_EXPORT_MACHINE: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-export

Resources:
  # Storage

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: due, AttributeType: S}
        - {AttributeName: dueAt, AttributeType: S}
        - {AttributeName: listing, AttributeType: S}
        - {AttributeName: listingAt, AttributeType: S}
        - {AttributeName: attention, AttributeType: S}
        - {AttributeName: attentionAt, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      GlobalSecondaryIndexes:
        - IndexName: due
          KeySchema: [{AttributeName: due, KeyType: HASH}, {AttributeName: dueAt, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: listing
          KeySchema: [{AttributeName: listing, KeyType: HASH}, {AttributeName: listingAt, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: attention
          KeySchema: [{AttributeName: attention, KeyType: HASH}, {AttributeName: attentionAt, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
      TimeToLiveSpecification: {AttributeName: ttl, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      SSESpecification: {SSEEnabled: true}

  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration: [{ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}}]
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      LifecycleConfiguration:
        Rules: [{Status: Enabled, AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}}]
      # `sam build` writes each file in .aws-sam/configured from turnlane.yaml.
      CorsConfiguration:
        Fn::Transform: {Name: AWS::Include, Parameters: {Location: .aws-sam/configured/BucketCors.json}}

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition: {Bool: {aws:SecureTransport: "false"}}

  # Queues and events

  MailboxQueue:
    Type: AWS::SQS::Queue
    Properties:
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      # Just over the consumer's timeout, since a crash stalls a lane for this long and a repeat is harmless.
      VisibilityTimeout: 30
      SqsManagedSseEnabled: true
      RedrivePolicy: {deadLetterTargetArn: !GetAtt MailboxDeadLetterQueue.Arn, maxReceiveCount: 30}

  MailboxDeadLetterQueue:
    Type: AWS::SQS::Queue
    Properties: {FifoQueue: true, MessageRetentionPeriod: 1209600, SqsManagedSseEnabled: true}

  TriggerQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-triggers.fifo
      FifoQueue: true
      # A body has its idempotency key in it, so two that are the same are one event.
      ContentBasedDeduplication: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      VisibilityTimeout: 30
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true
      RedrivePolicy: {deadLetterTargetArn: !GetAtt TriggerDeadLetterQueue.Arn, maxReceiveCount: 1000}

  TriggerQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref TriggerQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: sqs:SendMessage
            Resource: !GetAtt TriggerQueue.Arn
            Condition: {Bool: {aws:SecureTransport: "false"}}
          - !If
            - HasTriggerSenders
            - {Effect: Allow, Principal: {AWS: !Ref TriggerSenders}, Action: sqs:SendMessage, Resource: !GetAtt TriggerQueue.Arn}
            - !Ref AWS::NoValue
          - !If
            - HasTriggerSenders
            - Effect: Deny
              Principal: "*"
              Action: sqs:SendMessage
              Resource: !GetAtt TriggerQueue.Arn
              Condition: {ArnNotEquals: {aws:PrincipalArn: !Ref TriggerSenders}}
            - !Ref AWS::NoValue

  TriggerDeadLetterQueue:
    Type: AWS::SQS::Queue
    Properties: {FifoQueue: true, MessageRetentionPeriod: 1209600, SqsManagedSseEnabled: true}

  # SQS's own redrive sends each message anew, without its producer's identity. The API's redrive keeps that.
  TriggerDeadLetterQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref TriggerDeadLetterQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Deny, Principal: "*", Action: sqs:StartMessageMoveTask, Resource: !GetAtt TriggerDeadLetterQueue.Arn}
          - !If
            - HasTriggerSenders
            - Effect: Deny
              Principal: "*"
              Action: sqs:SendMessage
              Resource: !GetAtt TriggerDeadLetterQueue.Arn
              Condition: {ArnNotEquals: {aws:PrincipalArn: !Ref TriggerSenders}}
            - !Ref AWS::NoValue

  OutcomeBus:
    Type: AWS::Events::EventBus
    Properties:
      Name: !Sub ${AWS::StackName}-outcomes

  # Code. Each layer is built from both folders, since the config decides which packages are needed.

  RuntimeLayer:
    Type: AWS::Serverless::LayerVersion
    Metadata: {BuildMethod: makefile, BuildArchitecture: arm64, WorkingDirectory: .}
    Properties:
      LayerName: !Sub ${AWS::StackName}-runtime
      ContentUri: layers
      RetentionPolicy: Delete
      CompatibleRuntimes: [python3.13]
      CompatibleArchitectures: [arm64]

  AgentsLayer:
    Type: AWS::Serverless::LayerVersion
    Metadata: {BuildMethod: makefile, BuildArchitecture: arm64, WorkingDirectory: .}
    Properties:
      LayerName: !Sub ${AWS::StackName}-agents
      ContentUri: layers
      RetentionPolicy: Delete
      CompatibleRuntimes: [python3.13]
      CompatibleArchitectures: [arm64]

  # Permissions, one policy for each thing that a function may do

  UseRows:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:UpdateItem,
                     dynamodb:DeleteItem, dynamodb:BatchWriteItem, dynamodb:ConditionCheckItem]
            Resource: !GetAtt Table.Arn
          - {Effect: Allow, Action: dynamodb:Query, Resource: !Sub "${Table.Arn}/index/*"}
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject]
            Resource: !Sub ${Bucket.Arn}/*
          # Without it, S3 reports a missing object as denied, and lost data cannot be told from a fault that will pass.
          - {Effect: Allow, Action: s3:ListBucket, Resource: !GetAtt Bucket.Arn}

  DeleteObjects:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: s3:ListBucketMultipartUploads, Resource: !GetAtt Bucket.Arn}
          - {Effect: Allow, Action: [s3:DeleteObject, s3:AbortMultipartUpload], Resource: !Sub "${Bucket.Arn}/*"}

  StartWork:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: states:StartExecution
            Resource:
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-run
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-express
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-timer
          - Effect: Allow
            Action: states:DescribeExecution
            Resource:
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-run:*
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-timer:*
          - {Effect: Allow, Action: sqs:SendMessage, Resource: !GetAtt MailboxQueue.Arn}

  StartDeletionsAndExports:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: states:StartExecution
            Resource:
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-deletion
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-del-express
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-export
          - Effect: Allow
            Action: states:DescribeExecution
            Resource:
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-deletion:*
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-export:*

  PushFrames:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: execute-api:ManageConnections
            Resource: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${SocketApi}/v/*

  PublishOutcomes:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: events:PutEvents, Resource: !GetAtt OutcomeBus.Arn}

  ApiGrants:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Fn::Transform: {Name: AWS::Include, Parameters: {Location: .aws-sam/configured/ApiFunction.json}}

  EraserGrants:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Fn::Transform: {Name: AWS::Include, Parameters: {Location: .aws-sam/configured/EraserFunction.json}}

  SourcesGrants:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Fn::Transform: {Name: AWS::Include, Parameters: {Location: .aws-sam/configured/SourcesFunction.json}}

  SweeperGrants:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Fn::Transform: {Name: AWS::Include, Parameters: {Location: .aws-sam/configured/SweeperFunction.json}}

  WorkerGrants:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Fn::Transform: {Name: AWS::Include, Parameters: {Location: .aws-sam/configured/WorkerFunction.json}}

  # Functions. A handler is one file that imports from the layers, so there is nothing to build.

  ApiFunction:
    Type: AWS::Serverless::Function
    Metadata: {SkipBuild: true}
    Properties:
      CodeUri: functions/api
      MemorySize: 1024
      Environment:
        Variables:
          TURNLANE_TRIGGER_DEAD_LETTERS_URL: !Ref TriggerDeadLetterQueue
          TURNLANE_WARM_UP: !If [UsesSnapStart, !Ref AWS::NoValue, !Ref WorkerFunction]
      Policies:
        - !Ref UseRows
        - Statement: [{Effect: Allow, Action: lambda:InvokeFunction, Resource: !GetAtt WorkerFunction.Arn}] # To warm it up.
        - !Ref DeleteObjects
        - !Ref StartWork
        - !Ref StartDeletionsAndExports
        - !Ref PushFrames
        - !Ref PublishOutcomes
        - !Ref ApiGrants
        - Statement:
            - Effect: Allow
              Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility]
              Resource: !GetAtt TriggerDeadLetterQueue.Arn
      Events:
        # This also gets the other methods of a streamed path, and the paths above and below it.
        Buffered: {Type: Api, Properties: {RestApiId: !Ref RestApi, Path: "/{proxy+}", Method: any}}

  StreamFunction:
    Type: AWS::Serverless::Function
    Metadata: {SkipBuild: true}
    Properties:
      CodeUri: functions/stream
      Handler: run.sh
      Timeout: 900
      ReservedConcurrentExecutions: !If [CapsStreams, !Ref StreamConcurrency, !Ref AWS::NoValue]
      Layers:
        - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:753240598075:layer:LambdaAdapterLayerArm64:${WebAdapterVersion}
      Environment:
        Variables:
          AWS_LAMBDA_EXEC_WRAPPER: /opt/bootstrap
          AWS_LWA_INVOKE_MODE: response_stream
          AWS_LWA_PORT: "8080"
          AWS_LWA_READINESS_CHECK_PATH: /health
          TURNLANE_STREAM_CONCURRENCY: !Ref StreamConcurrency
          TURNLANE_WORKER: !Ref WorkerFunction
          TURNLANE_WARM_UP: !If [UsesSnapStart, !Ref AWS::NoValue, !Ref WorkerFunction]
      Policies:
        - !Ref UseRows
        - Statement: [{Effect: Allow, Action: lambda:InvokeFunction, Resource: !GetAtt WorkerFunction.Arn}] # Also to embed.
        - !Ref StartWork
        - !Ref StartDeletionsAndExports
        - !Ref PushFrames
        - Statement: [{Effect: Allow, Action: lambda:GetAccountSettings, Resource: "*"}]
      Events:
        ChatStream:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: "/api/agents/chat/stream/{id}", Method: get,
                       ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        Completions:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: /api/agents/v1/chat/completions, Method: post,
                       ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        Responses:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: /api/agents/v1/responses, Method: post,
                       ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        Response:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: "/api/agents/v1/responses/{id}", Method: get,
                       ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        AiSdk:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: "/api/ai-sdk/{agent}", Method: post,
                       ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        AiSdkResume:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: "/api/ai-sdk/{agent}/{id}/stream", Method: get,
                       ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        AiSdkMessages:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: "/api/ai-sdk/{agent}/{id}/messages", Method: get,
                       ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        AgUi:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: "/api/ag-ui/{agent}", Method: post,
                       ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        Activity:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: "/api/convos/{id}/subagents/{thread}/tasks/{task}/activity",
                       Method: get, ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        # Nearly all of a thread's routes wait for a run, or answer with its whole state.
        Threads:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: "/api/langgraph/threads/{proxy+}", Method: any,
                       ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        StatelessStream:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: /api/langgraph/runs/stream, Method: post,
                       ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        StatelessWait:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: /api/langgraph/runs/wait, Method: post,
                       ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        # These end at once, but can hold tool results that pass a buffered response's 6 MB.
        Status:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: "/api/agents/chat/status/{id}", Method: get,
                       ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        Messages:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: "/api/messages/{id}", Method: get,
                       ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        Frames:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: "/api/runs/{id}/frames", Method: get,
                       ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        Frame:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: "/api/runs/{id}/frames/{seq}", Method: get,
                       ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        # These have no pages, and grow with what users store.
        Timeline:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: "/api/runs/{id}/timeline", Method: get,
                       ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        ModelCalls:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: "/api/runs/{id}/model-calls", Method: get,
                       ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        GraphState:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: "/api/convos/{id}/state", Method: get,
                       ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        QueuedTurns:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: /api/agents/chat/queued-turns, Method: get,
                       ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        Ledger:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: /api/usage, Method: get,
                       ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        Models:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: /api/agents/v1/models, Method: get,
                       ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        Categories:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: /api/agents/categories, Method: get,
                       ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        StoreItems:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: "/api/langgraph/store/{proxy+}", Method: any,
                       ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        Versions:
          Type: Api
          Properties: {RestApiId: !Ref RestApi, Path: "/api/agents/{id}/versions", Method: get,
                       ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}

  SocketFunction:
    Type: AWS::Serverless::Function
    Metadata: {SkipBuild: true}
    Properties:
      CodeUri: functions/socket
      Policies: [!Ref UseRows, !Ref StartWork, !Ref PushFrames]

  IntakeFunction:
    Type: AWS::Serverless::Function
    Metadata: {SkipBuild: true}
    Properties:
      CodeUri: functions/intake
      Policies:
        - !Ref UseRows
        - !Ref StartWork
        - !Ref PublishOutcomes
        - Statement: [{Effect: Allow, Action: sqs:ChangeMessageVisibility, Resource: !GetAtt TriggerQueue.Arn}]
      Events:
        Triggers:
          Type: SQS
          Properties: {Queue: !GetAtt TriggerQueue.Arn, BatchSize: 10, FunctionResponseTypes: [ReportBatchItemFailures]}

  SourcesFunction:
    Type: AWS::Serverless::Function
    Metadata: {SkipBuild: true}
    Properties:
      CodeUri: functions/sources
      Policies: [!Ref UseRows, !Ref StartWork, !Ref PublishOutcomes, !Ref SourcesGrants]

  # Its subscription to each queue under `sources`. An SQS event of SAM's would let it read every queue in the account.
  # Also the key for users' tokens, if they sign in to an MCP server.
  Fn::Transform: {Name: AWS::Include, Parameters: {Location: .aws-sam/configured/Resources.json}}

  MailboxFunction:
    Type: AWS::Serverless::Function
    Metadata: {SkipBuild: true}
    Properties:
      CodeUri: functions/mailbox
      Policies:
        - !Ref UseRows
        - !Ref StartWork
        - !Ref PushFrames
        - !Ref PublishOutcomes
        - Statement: [{Effect: Allow, Action: sqs:ChangeMessageVisibility, Resource: !GetAtt MailboxQueue.Arn}]
      Events:
        WakeUps:
          Type: SQS
          Properties: {Queue: !GetAtt MailboxQueue.Arn, BatchSize: 10, FunctionResponseTypes: [ReportBatchItemFailures]}

  LifecycleFunction:
    Type: AWS::Serverless::Function
    Metadata: {SkipBuild: true}
    Properties:
      CodeUri: functions/lifecycle
      Timeout: 60
      Policies: [!Ref UseRows, !Ref StartWork, !Ref PushFrames, !Ref PublishOutcomes]

  WorkerFunction:
    Type: AWS::Serverless::Function
    Metadata: {SkipBuild: true, cfn-lint: {config: {ignore_checks: [W2530]}}} # WorkerVersion publishes it.
    Properties:
      CodeUri: functions/worker
      MemorySize: !Ref WorkerMemory
      Timeout: 900
      SnapStart: {ApplyOn: !If [UsesSnapStart, PublishedVersions, None]}
      VpcConfig: !If [InVpc, {SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds}, !Ref AWS::NoValue]
      Events:
        # Lambda drops a sandbox that has been idle for some minutes. With SnapStart, runs use another version.
        KeepWarm:
          Type: Schedule
          Properties:
            Schedule: rate(4 minutes)
            Input: '{"step": "warm"}'
            State: !If [UsesSnapStart, DISABLED, ENABLED]
      Policies:
        - !Ref UseRows
        - !Ref StartWork
        - !Ref PushFrames
        - !Ref PublishOutcomes
        - !Ref WorkerGrants
        - !If [HasWorkerPolicy, !Ref WorkerPolicyArn, !Ref AWS::NoValue]
        # SAM lets the role manage network interfaces, VPC or not. That is for Lambda, and not for the function's code.
        - Statement:
            - Effect: Deny
              Action: [ec2:CreateNetworkInterface, ec2:DeleteNetworkInterface, ec2:AssignPrivateIpAddresses,
                       ec2:UnassignPrivateIpAddresses]
              Resource: "*"
              Condition: {"Null": {lambda:SourceFunctionArn: "false"}}

  # A snapshot belongs to a version, and a new description publishes a new one. AutoPublishAlias cannot be optional,
  # and does not notice a changed parameter.
  WorkerVersion:
    Type: AWS::Lambda::Version
    Condition: UsesSnapStart
    Properties:
      FunctionName: !Ref WorkerFunction
      Description: !Sub
        - ${Runtime} ${Agents} ${Tracing} ${RecheckSeconds} ${RunWorkflow} ${WorkerMemory} ${Subnets} ${Groups}
        - Runtime: !Select [7, !Split [":", !Ref RuntimeLayer]]
          Agents: !Select [7, !Split [":", !Ref AgentsLayer]]
          Subnets: !Join ["", !Ref SubnetIds]
          Groups: !Join ["", !Ref SecurityGroupIds]

  WorkerAlias:
    Type: AWS::Lambda::Alias
    Condition: UsesSnapStart
    Properties: {Name: live, FunctionName: !Ref WorkerFunction, FunctionVersion: !GetAtt WorkerVersion.Version}

  SweeperFunction:
    Type: AWS::Serverless::Function
    Metadata: {SkipBuild: true}
    Properties:
      CodeUri: functions/sweeper
      MemorySize: 1769 # A whole core, since CPU limits how many timers one sweep can fire.
      Timeout: 55
      Policies: [!Ref UseRows, !Ref DeleteObjects, !Ref StartWork, !Ref StartDeletionsAndExports, !Ref PushFrames,
                 !Ref PublishOutcomes, !Ref SweeperGrants]
      Events:
        EachMinute: {Type: Schedule, Properties: {Schedule: rate(1 minute)}}

  EraserFunction:
    Type: AWS::Serverless::Function
    Metadata: {SkipBuild: true}
    Properties:
      CodeUri: functions/eraser
      Timeout: 300
      Policies:
        - !Ref UseRows
        - !Ref DeleteObjects
        - !Ref StartWork
        - !Ref PushFrames
        - !Ref PublishOutcomes
        - !Ref EraserGrants
        # To find a tenant's users who have no profile. The index holds only keys.
        - Statement: [{Effect: Allow, Action: dynamodb:Scan, Resource: !Sub "${Table.Arn}/index/listing"}]

  ExporterFunction:
    Type: AWS::Serverless::Function
    Metadata: {SkipBuild: true}
    Properties:
      CodeUri: functions/exporter
      MemorySize: 1024
      Timeout: 300
      Policies: [!Ref UseRows, !Ref DeleteObjects]

  # State machines

  RunMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-run
      DefinitionUri: statemachines/run.asl.json
      DefinitionSubstitutions:
        Lifecycle: !GetAtt LifecycleFunction.Arn
        Worker: !If [UsesSnapStart, !Ref WorkerAlias, !GetAtt WorkerFunction.Arn]
        # Where other systems call back. As a variable of the worker's it would be a cycle, through the stream function.
        BaseUrl: !Sub https://${RestApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}/v
      Tracing: {Enabled: !If [Traced, true, false]}
      Policies:
        - LambdaInvokePolicy: {FunctionName: !Ref LifecycleFunction}
        - LambdaInvokePolicy: {FunctionName: !Ref WorkerFunction}
        - !If [Traced, !Sub "arn:${AWS::Partition}:iam::aws:policy/AWSXrayWriteOnlyAccess", !Ref AWS::NoValue]

  # The same steps at an eighth of the price, for a run's first minutes. RunMachine takes over long runs and lost ones.
  ExpressMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-express
      Type: EXPRESS
      DefinitionUri: statemachines/run.asl.json
      DefinitionSubstitutions:
        Lifecycle: !GetAtt LifecycleFunction.Arn
        Worker: !If [UsesSnapStart, !Ref WorkerAlias, !GetAtt WorkerFunction.Arn]
        BaseUrl: !Sub https://${RestApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}/v
      Tracing: {Enabled: !If [Traced, true, false]}
      Policies:
        - LambdaInvokePolicy: {FunctionName: !Ref LifecycleFunction}
        - LambdaInvokePolicy: {FunctionName: !Ref WorkerFunction}
        - !If [Traced, !Sub "arn:${AWS::Partition}:iam::aws:policy/AWSXrayWriteOnlyAccess", !Ref AWS::NoValue]

  TimerMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-timer
      DefinitionUri: statemachines/timer.asl.json
      DefinitionSubstitutions: {Lifecycle: !GetAtt LifecycleFunction.Arn}
      Policies:
        - LambdaInvokePolicy: {FunctionName: !Ref LifecycleFunction}

  DeletionMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-deletion
      DefinitionUri: statemachines/deletion.asl.json
      DefinitionSubstitutions: {Eraser: !GetAtt EraserFunction.Arn}
      Policies:
        - LambdaInvokePolicy: {FunctionName: !Ref EraserFunction}

  # For one conversation, whose deletion would otherwise cost more in transitions than in all else.
  ExpressDeletionMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-del-express
      Type: EXPRESS
      DefinitionUri: statemachines/deletion.asl.json
      DefinitionSubstitutions: {Eraser: !GetAtt EraserFunction.Arn}
      Policies:
        - LambdaInvokePolicy: {FunctionName: !Ref EraserFunction}

  ExportMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-export
      DefinitionUri: statemachines/export.asl.json
      DefinitionSubstitutions: {Exporter: !GetAtt ExporterFunction.Arn}
      Policies:
        - LambdaInvokePolicy: {FunctionName: !Ref ExporterFunction}

  # Gateways

  RestApi:
    Type: AWS::Serverless::Api
    Properties:
      Name: !Ref AWS::StackName
      StageName: v
      OpenApiVersion: 3.0.1
      EndpointConfiguration: {Type: REGIONAL}
      # Otherwise the gateway decodes each body as text, and a webhook's signature covers its exact bytes.
      BinaryMediaTypes: ["*~1*"]
      TracingEnabled: !If [Traced, true, false]
      # The gateway's own errors. They hold nobody's data and cannot follow a list of origins, so any page may read them.
      GatewayResponses:
        DEFAULT_4XX:
          ResponseParameters:
            Headers: {Access-Control-Allow-Origin: "'*'"}
          ResponseTemplates:
            application/json: >-
              {"error": {"message": $context.error.messageString, "type": "invalid_request_error", "param": null, "code": "$context.error.responseType"}}
        DEFAULT_5XX:
          ResponseParameters:
            Headers: {Access-Control-Allow-Origin: "'*'"}
          ResponseTemplates:
            application/json: >-
              {"error": {"message": $context.error.messageString, "type": "server_error", "param": null, "code": "$context.error.responseType"}}
        MISSING_AUTHENTICATION_TOKEN:
          StatusCode: "404"
          ResponseParameters:
            Headers: {Access-Control-Allow-Origin: "'*'"}
          ResponseTemplates:
            application/json: >-
              {"error": {"message": "Not Found: see /openapi.json.", "type": "invalid_request_error", "param": null, "code": "NOT_FOUND"}}
        THROTTLED:
          StatusCode: "429"
          ResponseParameters:
            Headers: {Access-Control-Allow-Origin: "'*'", Access-Control-Expose-Headers: "'Retry-After'", Retry-After: "'1'"}
          ResponseTemplates:
            application/json: >-
              {"error": {"message": "The gateway has too many requests. Try again.", "type": "rate_limit_error", "param": null, "code": "THROTTLED"}}
        # A Lambda throttle is reported as one of these two, and would otherwise be a 500.
        INTEGRATION_FAILURE:
          StatusCode: "503"
          ResponseParameters:
            Headers: {Access-Control-Allow-Origin: "'*'", Access-Control-Expose-Headers: "'Retry-After'", Retry-After: "'3'"}
          ResponseTemplates:
            application/json: >-
              {"error": {"message": "No function was free to answer. Try again.", "type": "server_error", "param": null, "code": "SERVER_BUSY"}}
        API_CONFIGURATION_ERROR:
          StatusCode: "503"
          ResponseParameters:
            Headers: {Access-Control-Allow-Origin: "'*'", Access-Control-Expose-Headers: "'Retry-After'", Retry-After: "'3'"}
          ResponseTemplates:
            application/json: >-
              {"error": {"message": "No function was free to answer. Try again.", "type": "server_error", "param": null, "code": "SERVER_BUSY"}}

  SocketApi:
    Type: AWS::ApiGatewayV2::Api
    Properties:
      Name: !Sub ${AWS::StackName}-socket
      ProtocolType: WEBSOCKET
      RouteSelectionExpression: $request.body.action

  SocketIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref SocketApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${SocketFunction.Arn}/invocations

  SocketConnect:
    Type: AWS::ApiGatewayV2::Route
    Properties: {ApiId: !Ref SocketApi, RouteKey: $connect, Target: !Sub "integrations/${SocketIntegration}"}

  SocketDisconnect:
    Type: AWS::ApiGatewayV2::Route
    Properties: {ApiId: !Ref SocketApi, RouteKey: $disconnect, Target: !Sub "integrations/${SocketIntegration}"}

  SocketDefault:
    Type: AWS::ApiGatewayV2::Route
    Properties: {ApiId: !Ref SocketApi, RouteKey: $default, Target: !Sub "integrations/${SocketIntegration}"}

  SocketStage:
    Type: AWS::ApiGatewayV2::Stage
    DependsOn: [SocketConnect, SocketDisconnect, SocketDefault]
    Properties: {ApiId: !Ref SocketApi, StageName: v, AutoDeploy: true}

  SocketPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref SocketFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${SocketApi}/*

  # Operations. Each alarm costs $0.10 a month, and has an entry in the runbook.

  Logs:
    Type: AWS::Logs::LogGroup
    Properties: {RetentionInDays: !Ref LogRetentionDays}

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: An event was given up on or refused.
      Namespace: Turnlane
      MetricName: DeadLetters
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  TriggerDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A message left the trigger queue without being stored.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt TriggerDeadLetterQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  MailboxDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Waking a lane failed thirty times.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt MailboxDeadLetterQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  StuckRunsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A run keeps losing its execution.
      Namespace: Turnlane
      MetricName: StuckRuns
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  BlockedActorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: An actor takes no more events until someone releases it.
      Namespace: Turnlane
      MetricName: BlockedActors
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  ErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Functions are meeting errors that they did not expect.
      Namespace: Turnlane
      MetricName: Errors
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 5
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  FailedRunsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Runs are ending in errors.
      Namespace: Turnlane
      MetricName: FailedRuns
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 5
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  GatewayAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The API is answering with 5xx, timeouts and throttles included.
      Namespace: AWS/ApiGateway
      MetricName: 5XXError
      Dimensions: [{Name: ApiName, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 5
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  SweeperAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The sweeper is failing or not running, so lost work is not being recovered.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref SweeperFunction}]
      Statistic: Average
      Period: 600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 0.5
      TreatMissingData: breaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  Overview:
    Type: AWS::CloudWatch::Dashboard
    Condition: HasDashboard
    Properties:
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Executions", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["AWS/States", "ExecutionsStarted", "StateMachineArn", "${ExpressMachine}"], [".", "ExecutionsFailed", ".", "."],
            [".", "ExecutionsTimedOut", ".", "."], [".", "ExecutionsStarted", ".", "${RunMachine}"], [".", "ExecutionsFailed", ".", "."],
            [".", "ExecutionThrottled", ".", "."]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Trouble", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["Turnlane", "Errors", "Stack", "${AWS::StackName}"], [".", "FailedRuns", ".", "."], [".", "StuckRuns", ".", "."],
            [".", "DeadLetters", ".", "."], [".", "BlockedActors", ".", "."]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Requests", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["AWS/ApiGateway", "Count", "ApiName", "${AWS::StackName}"], [".", "4XXError", ".", "."], [".", "5XXError", ".", "."]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Milliseconds, p95", "region": "${AWS::Region}", "stat": "p95", "metrics": [
            ["AWS/States", "ExecutionTime", "StateMachineArn", "${ExpressMachine}"], [".", ".", ".", "${RunMachine}"],
            ["AWS/Lambda", "Duration", "FunctionName", "${ApiFunction}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Concurrency", "region": "${AWS::Region}", "stat": "Maximum", "metrics": [
            ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${WorkerFunction}"], [".", ".", ".", "${StreamFunction}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Oldest message, seconds", "region": "${AWS::Region}", "stat": "Maximum", "metrics": [
            ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${TriggerQueue.QueueName}"], [".", ".", ".", "${MailboxQueue.QueueName}"]]}}
        ]}

Outputs:
  BaseUrl:
    Value: !Sub https://${RestApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}/v
  WebsocketUrl:
    Value: !Sub wss://${SocketApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}/v
  TriggerQueueUrl:
    Value: !Ref TriggerQueue
  OutcomeBusName:
    Value: !Ref OutcomeBus
  TableName:
    Value: !Ref Table
  BucketName:
    Value: !Ref Bucket
  LogGroupName:
    Value: !Ref Logs
